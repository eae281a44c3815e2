<View style="display: flex; flex-wrap: wrap; gap: 24px">
  <View style="flex: 1 1 320px; max-width: 640px">
    <Image name="image" value="$image" width="100%" maxWidth="640px" zoomControl="true"/>
  </View>
  <View style="flex: 0 1 320px">
    <Header value="Tick every finding, or none." size="5"/>
    <Choices name="label" toName="image" choice="multiple">
      <Choice value="Effusion" hint="Fluid that blunts the costophrenic angle"/>
      <Choice value="Nodule" hint="A rounded opacity under 3 cm"/>
      <Choice value="Pneumothorax" hint="A pleural line with no lung markings beyond it"/>
    </Choices>
    <Markdown value="$aicl_evidence"/>
  </View>
</View>
