<View style="display: flex; flex-wrap: wrap; gap: 24px">
  <View style="flex: 1 1 320px; max-width: 640px">
    <Image name="image" value="$image" width="100%" maxWidth="640px" zoomControl="true"/>
  </View>
  <View style="flex: 0 1 320px">
    <Text name="question" value="$question"/>
    <Choices name="label" toName="image" choice="single-radio" required="true">
      <Choice value="yes"/>
      <Choice value="no"/>
    </Choices>
    <Markdown value="$aicl_evidence"/>
  </View>
</View>
