<?xml version="1.0"?>
<!-- A sensor takes a sample every 250 ms, and a gain is applied to it. -->
<entity name="samples" class="ptolemy.actor.TypedCompositeActor">
  <property name="director" class="ptolemy.domains.csp.kernel.CSPDirector"/>
  <property name="count" class="ptolemy.data.expr.Parameter" value="3"/>

  <entity name="Sensor" class="ptolemy.actor.lib.Ramp">
    <property name="init" value="1"/>
    <property name="firingCountLimit" value="count"/>
  </entity>
  <entity name="Sleep" class="ptolemy.actor.lib.Sleep">
    <property name="sleepTime" value="250L"/>
  </entity>
  <entity name="Scale" class="ptolemy.actor.lib.Scale">
    <property name="factor" value="10"/>
  </entity>
  <entity name="Display" class="ptolemy.actor.lib.gui.Display"/>

  <relation name="raw"/>
  <relation name="paced"/>
  <relation name="scaled"/>
  <link port="Sensor.output" relation="raw"/>
  <link port="Sleep.input" relation="raw"/>
  <link port="Sleep.output" relation="paced"/>
  <link port="Scale.input" relation="paced"/>
  <link port="Scale.output" relation="scaled"/>
  <link port="Display.input" relation="scaled"/>
</entity>
