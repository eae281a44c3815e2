<View style="display: flex; flex-wrap: wrap; gap: 24px">
  <View style="flex: 1 1 320px; max-width: 640px">
    <Image name="image" value="$image" width="100%" maxWidth="640px" zoomControl="true"/>
  </View>
  <View style="flex: 0 1 320px">
    <Taxonomy name="label" toName="image" leafsOnly="true" showFullPath="true" maxUsages="1" required="true">
      <Choice value="Benign">
        <Choice value="Naevus"/>
        <Choice value="Keratosis"/>
      </Choice>
      <Choice value="Malignant">
        <Choice value="Melanoma"/>
        <Choice value="Basal cell carcinoma"/>
      </Choice>
    </Taxonomy>
    <Markdown value="$aicl_evidence"/>
  </View>
</View>
