"""The fixed parts of a reproducer. `$name` stands for what differs."""

from string import Template

FAULT = "The fault is there"
FINISHED = "The environment came through."

READ = Template("""
def read(result):
    try:
        value = $field
    except (LookupError, AttributeError, TypeError):
        return "absent"
    return $value
""")
RECORD = """
def record(results):
    values = []
    try:
        for result in results:
            values.append(read(result))
    except Exception as error:
        values.append(f"an error ({type(error).__name__})")
    return values
"""
COMPARE = Template(f"""
def compare(first, second):
    for call, (ours, theirs) in enumerate(itertools.zip_longest(first, second)):
        if $differs:
            ours, theirs = str(ours), str(theirs)
            start = max(0, len(os.path.commonprefix([ours, theirs])) - 60)
            sys.exit(f"{FAULT}, at call {{call}}:\\n  {{ours[start:][:120]}}\\n  {{theirs[start:][:120]}}")
""")
BEYOND_TOLERANCE = Template("""ours != theirs and (
            isinstance(ours, str)
            or isinstance(theirs, str)
            or not np.allclose(ours, theirs, rtol=0, atol=$tolerance, equal_nan=True)
        )""")
WITH_DRAWS = Template("""
def with_draws(results):
    $draws
    for result in results:
        yield result
        $draws
""")
WITH_SIBLING = Template("""
def with_sibling(results, seed, actions):
    def use_another():
        other = make()
        yield from play(other, seed, actions)$closing

    sibling = use_another()
    for result in results:
        yield result
        next(sibling, None)
""")

DIVERGED = Template("""
def in_new_process(number):
    with tempfile.TemporaryDirectory() as folder:
        variables = {**os.environ, "PYTHONHASHSEED": str(number), "RECORD_IN": os.path.join(folder, "record.json")}
        subprocess.run([sys.executable, __file__], env=variables, check=True)
        with open(variables["RECORD_IN"]) as file:
            return json.load(file)


if __name__ == "__main__" and "RECORD_IN" in os.environ:$preparation
    with open(os.environ["RECORD_IN"], "w") as file:
        json.dump(scenario(), file)
elif __name__ == "__main__":
    first = in_new_process($first)
    for number in $others:
        compare(first, in_new_process(number))
    print("All processes agree.")
""")
LATER_CLOCK = """
    # Each process sees another day, as two that start within one second might agree.
    time.sleep(0.5)
    os.environ["TZ"] = f"UTC-{2 * int(os.environ['PYTHONHASHSEED'])}:07"
    time.tzset()
    time.time = functools.partial(lambda now: now() + 90061 * int(os.environ["PYTHONHASHSEED"]), time.time)"""
OTHER_ADDRESSES = """
    # Whatever a program did before decides where new objects lie in memory.
    clutter = [bytes(size % 200) for size in random.SystemRandom().sample(range(20000), 20000)][::2]"""
ON_TWO_MACHINES = Template("""
def in_new_process(folder, number):
    variables = {**os.environ, "PYTHONHASHSEED": "$hash_seed", "RECORD_IN": os.path.join(folder, f"{number}.json")}
    subprocess.run([sys.executable, __file__], env=variables, check=True)
    with open(variables["RECORD_IN"]) as file:
        return json.load(file)


if __name__ == "__main__" and "RECORD_IN" in os.environ:
    folder, name = os.path.split(os.environ["RECORD_IN"])
    $preparation
    with open(os.path.join(folder, name), "w") as file:
        json.dump(scenario(), file)
elif __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        compare(in_new_process(folder, 1), in_new_process(folder, 2))
    print("Both processes agree.")
""")
PRIMED = """
def after_reset(env, seed):
    env.reset(seed=seed)
    return env
"""
PLAY_AGAIN = Template("""
def play_again(env):
    return $calls
""")
LEAKY = Template("""
if __name__ == "__main__":
    compare(record($plain), scenario())
    print("Both instances agree.")
""")
ALIASED = """
if __name__ == "__main__":
    held = scenario()
    compare([then for _, then in held], [read(result) for result, _ in held])
    print("Nothing changed after it was returned.")
"""
FAIL = f"""
def fail(words):
    sys.exit(f"{FAULT}: {{words}}")
"""
RAISES = f"""
if __name__ == "__main__":
    scenario()
    print("{FINISHED}")
"""
HANGS = Template(f"""
def restart_timer():
    faulthandler.dump_traceback_later($seconds, exit=True)


if __name__ == "__main__":
    restart_timer()
    scenario()
    print("{FINISHED}")
""")
DIES = Template(f"""
if __name__ == "__main__" and "AS_CHILD" in os.environ:$preparation
    scenario()
    os._exit(77)
elif __name__ == "__main__":
    command = [sys.executable, "-X", "faulthandler", __file__]
    status = subprocess.run(command, env={{**os.environ, "AS_CHILD": "1"}}).returncode
    if status != 77:
        sys.exit(f"{FAULT}: the process ended early, with status {{status}}")
    print("{FINISHED}")
""")
MEMORY_WATCH = Template("""
def watch_memory():
    unit = 2**20 if sys.platform == "darwin" else 2**10
    while resource.getrusage(resource.RUSAGE_SELF).ru_maxrss < $megabytes * unit:
        time.sleep(0.01)
    print("It passed $megabytes MB.", file=sys.stderr)
    os._exit(1)
""")
START_MEMORY_WATCH = """
    threading.Thread(target=watch_memory, daemon=True).start()"""
