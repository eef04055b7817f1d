RUN_VARIABLE = "TRAINMAKE_RUN"
def limit_retries(w): pass
