func.func @model(%table: !graph.tensor<[20] x f32> {graph.name = "table"},
                 %ids: !graph.tensor<[batch, seq] x i64> {graph.name = "input_ids"},
                 %mask: !graph.tensor<[batch, seq] x i64> {graph.name = "attention_mask"})
    -> !graph.tensor<[batch, seq] x f32> {
  %y = graph.gather %table[%ids : i64] : <[20] x f32> -> <[batch, seq] x f32>
  return %y : !graph.tensor<[batch, seq] x f32>
}
