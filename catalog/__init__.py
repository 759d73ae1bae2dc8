"""What people write: the file formats, and how they are loaded and checked.

A file goes from bytes (`tree`) to nodes that know their positions (`document`), and on to a model
(`model.bind`). Whatever is wrong on the way is added to a report (`findings`), and not raised.

- Formats: `manifest`, `pipeline`, `stage`, `request`, `pack`, `trigger`, `agent`, `connections`
  and `eval_file`.
- `catalog` finds the files, and `validation` checks them all.
- `compiler` makes a pipeline into a `plan`, by way of `gather`, `staffing`, `schemas` and `graph`.
"""
