<?xml version="1.0" encoding="UTF-8"?>
<fmiModelDescription fmiVersion="2.0" modelName="servo" guid="tryst-example-servo">
  <CoSimulation modelIdentifier="servo" canHandleVariableCommunicationStepSize="true"
                canGetAndSetFMUstate="true" canSerializeFMUstate="true" canNotUseMemoryManagementFunctions="true"/>
  <DefaultExperiment stepSize="0.01"/>
  <ModelVariables>
    <ScalarVariable name="voltage" valueReference="0" causality="input"><Real start="0"/></ScalarVariable>
    <ScalarVariable name="angle" valueReference="1" causality="output" initial="exact"><Real start="0"/></ScalarVariable>
    <ScalarVariable name="speed" valueReference="2" causality="output" initial="exact"><Real start="0"/></ScalarVariable>
    <ScalarVariable name="gain" valueReference="3" causality="parameter" variability="fixed"><Real start="20"/></ScalarVariable>
    <ScalarVariable name="lag" valueReference="4" causality="parameter" variability="fixed"><Real start="0.25"/></ScalarVariable>
  </ModelVariables>
  <ModelStructure>
    <Outputs>
      <Unknown index="2" dependencies=""/>
      <Unknown index="3" dependencies=""/>
    </Outputs>
  </ModelStructure>
</fmiModelDescription>
