"""Tables as people save them, streamed into a zarr store. See docs/ingest.md.

A reader (`text`, `xlsx`, `parquet`) cuts a file into `cells`. The `survey` packs them into
`batches` on disk and keeps `tallies`, from which each column gets one of the `kinds`. Only then
are the batches turned into `values` and written, so no type is guessed from the first rows.
"""

from dvalid.data.ingest.call import ingest as ingest
from dvalid.data.ingest.files import is_table as is_table
