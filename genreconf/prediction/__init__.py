"""From a model's answers to rows of predictions, for every command and both Python interfaces.

`Predictor.code` is the whole pipeline. The model answers, and `Coder` holds each answer against
its threshold. A rule overrules the model, an earlier export overrules both, and a person all three.
"""
