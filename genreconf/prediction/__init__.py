"""From records to rows of predictions, for every command and both Python interfaces.

`Predictor.code` is the whole pipeline. Each step may overrule those before it:

1. Score: the model ranks the codes (`scoring`).
2. Novelty: a record that is unlike the training set gets a score of zero (`scoring`).
3. Seen texts: how people coded the same text in training revises the answer (`scoring`).
4. Threshold: the score and the code's validity give the status (`coder`).
5. Rule: a matching rule codes the record, or sends it to review (`overrides`).
6. Person: in a nightly job, an earlier export prevails, and then a person's decision (`overrides`).
"""
