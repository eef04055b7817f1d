"""`trainmake upgrade`: all that knows the keys, the defaults and the stored forms of earlier releases.

`configs` rewrites the config. `review` decides which results the user has not made stale, and `carrying`
gives each of those a new entry in the store. No earlier entry is ever changed.
"""
