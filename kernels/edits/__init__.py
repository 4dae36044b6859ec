"""Edit operations, edit distances and the clean-up of CTC output.

`gpu` and `cpu` offer the same functions on host arrays. `on_card` serves tokens that are already
on a card, and `traceback` recovers whole alignments.
"""
