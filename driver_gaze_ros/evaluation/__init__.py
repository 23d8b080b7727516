"""Scoring a model on bags, beside two baselines.

`plan` checks what was asked, `scoring` plays one bag, `workers` plays many, and `results` sums them
up as the JSON document that `table` and `page` show. `inattention` scores the monitor.
"""
