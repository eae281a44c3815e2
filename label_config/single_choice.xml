<View style="display: flex; flex-wrap: wrap; gap: 24px">
  <View style="flex: 1 1 320px; max-width: 640px">
    <Image name="image" value="$image" width="100%" maxWidth="640px" zoomControl="true"/>
  </View>
  <View style="flex: 0 1 320px">
    <Choices name="label" toName="image" choice="single-radio" required="true">
      <Choice value="Benign" hint="Regular cells in an orderly arrangement"/>
      <Choice value="Malignant" hint="Crowded cells with large, irregular nuclei"/>
    </Choices>
    <Markdown value="$aicl_evidence"/>
  </View>
</View>
