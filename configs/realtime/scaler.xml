<?xml version="1.0"?>
<sdf3 type="sdf" version="1.0">
  <applicationGraph name="scaler">
    <sdf name="scaler" type="Scaler">
      <actor name="camera" type="Camera"><port name="out" type="out" rate="4"/></actor>
      <actor name="scale" type="Scale">
        <port name="in" type="in" rate="1"/>
        <port name="out" type="out" rate="1"/>
      </actor>
      <actor name="display" type="Display"><port name="in" type="in" rate="4"/></actor>
      <channel name="lines" srcActor="camera" srcPort="out" dstActor="scale" dstPort="in"/>
      <channel name="scaled" srcActor="scale" srcPort="out" dstActor="display" dstPort="in"/>
    </sdf>
    <sdfProperties>
      <actorProperties actor="camera">
        <processor type="arm" default="true"><executionTime time="20"/></processor>
      </actorProperties>
      <actorProperties actor="scale">
        <processor type="arm" default="true"><executionTime time="10"/></processor>
        <processor type="dsp"><executionTime time="4"/></processor>
      </actorProperties>
      <actorProperties actor="display">
        <processor type="arm" default="true"><executionTime time="15"/></processor>
      </actorProperties>
      <channelProperties channel="lines"><tokenSize sz="512"/></channelProperties>
      <channelProperties channel="scaled"><tokenSize sz="256"/></channelProperties>
      <graphProperties>
        <timeConstraints><throughput>0.02</throughput></timeConstraints>
      </graphProperties>
    </sdfProperties>
  </applicationGraph>
</sdf3>
