"""One drive's attention as an HTML page.

`drive_log` records what the page needs of each played frame, with `events` and `manoeuvres`.
`route` and `plots` lay out the figures, `text` writes the sentences, and `page` joins them.
"""
