<?xml version="1.0" standalone="no"?>
<!-- A thermostat as a state machine, under the DE director. The room warms by a degree a minute while the heater is on,
     and otherwise cools by one. -->
<entity name="thermostat" class="ptolemy.actor.TypedCompositeActor">
  <property name="director" class="ptolemy.domains.de.kernel.DEDirector">
    <property name="stopTime" value="12"/>
  </property>
  <property name="warm" class="ptolemy.data.expr.Parameter" value="22"/>

  <entity name="Minutes" class="ptolemy.actor.lib.DiscreteClock"/>
  <entity name="Heating" class="ptolemy.domains.de.lib.Register">
    <property name="initialValue" value="1"/>
  </entity>
  <entity name="Room" class="ptolemy.actor.lib.Accumulator">
    <property name="init" value="18"/>
  </entity>
  <entity name="Control" class="ptolemy.domains.modal.kernel.FSMActor">
    <port name="temperature"><property name="input"/></port>
    <port name="heater"><property name="output"/></port>
    <entity name="on" class="ptolemy.domains.modal.kernel.State">
      <property name="isInitialState" value="true"/>
    </entity>
    <entity name="off" class="ptolemy.domains.modal.kernel.State"/>
    <relation name="stop" class="ptolemy.domains.modal.kernel.Transition">
      <property name="guardExpression" value="temperature &gt;= warm"/>
      <property name="outputActions" value="heater = -1"/>
    </relation>
    <relation name="start" class="ptolemy.domains.modal.kernel.Transition">
      <property name="guardExpression" value="temperature &lt;= 19"/>
      <property name="outputActions" value="heater = 1"/>
    </relation>
    <link port="on.outgoingPort" relation="stop"/>
    <link port="off.incomingPort" relation="stop"/>
    <link port="off.outgoingPort" relation="start"/>
    <link port="on.incomingPort" relation="start"/>
  </entity>
  <entity name="Heater" class="ptolemy.actor.lib.gui.Display"/>

  <relation name="tick"/>
  <relation name="change"/>
  <relation name="temperature"/>
  <relation name="command"/>
  <link port="Minutes.output" relation="tick"/>
  <link port="Heating.trigger" relation="tick"/>
  <link port="Heating.output" relation="change"/>
  <link port="Room.input" relation="change"/>
  <link port="Room.output" relation="temperature"/>
  <link port="Control.temperature" relation="temperature"/>
  <link port="Control.heater" relation="command"/>
  <link port="Heating.input" relation="command"/>
  <link port="Heater.input" relation="command"/>
</entity>
