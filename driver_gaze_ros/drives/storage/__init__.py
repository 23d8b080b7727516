"""The files of a bag, whole or cut short, as messages that are still serialised. Read-only.

Each format has `index` and `read`, which rely on what a recorder writes as it closes the file,
and `scan`, which needs none of that and reads in the order of writing until it meets damage.
"""
