<View style="display: flex; flex-wrap: wrap; gap: 24px">
  <View style="flex: 1 1 320px; max-width: 640px">
    <Image name="image" value="$image" width="100%" maxWidth="640px" zoomControl="true"/>
  </View>
  <View style="flex: 0 1 320px">
    <Header value="Diagnosis" size="5"/>
    <Choices name="diagnosis" toName="image" choice="single-radio" required="true">
      <Choice value="Benign"/>
      <Choice value="Malignant"/>
    </Choices>
    <Header value="Image quality" size="5"/>
    <Choices name="quality" toName="image" choice="single-radio" required="true">
      <Choice value="Sharp"/>
      <Choice value="Blurred"/>
    </Choices>
    <Markdown value="$aicl_evidence"/>
  </View>
</View>
