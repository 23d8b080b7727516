"""One drive's attention, as a page.

`journal` keeps what the page needs of a stream of verdicts, helped by `events`, `manoeuvres` and
`snapshots`. `route`, `timeline` and `comparison` lay out the figures, `wording` and `provenance`
supply the sentences, and `page` puts them together.
"""
