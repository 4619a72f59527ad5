"""Large files are stored apart from their messages, as bytes, once for each conversation.

`store.py` stands between the engine and the store. It takes the files out of whatever is committed,
and puts them back into whatever is loaded, so a turn has its window's files at hand and the engine
never knows. Each file is a record, and one more record, the index, says which messages use which.
Only commits change either, so the lease keeps them in step with the log.
"""
