"""Scoring models and saved maps against measured gaze, beside two baselines.

`plan` checks the inputs, `scoring` plays them through the predictors, `score_table` scores each
frame, and `results` sums them up as the JSON document that `tables` and `page` show. `inattention`
scores the monitor.
"""
