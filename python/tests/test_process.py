"""How the package behaves as part of a process: imports, forks, threads, signals and the console scripts."""

import json
import os
import shutil
import signal
import subprocess
import sys
import sysconfig

import pytest

import graph_transforms as gt

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
on_unix = pytest.mark.skipif(os.name != "posix", reason="needs fork, signals or named pipes")


def program(name):
    return shutil.which(name, path=sysconfig.get_path("scripts"))


def run(name, *arguments):
    command = [program(name), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)


@on_linux
def test_importing_starts_no_thread(python):
    assert python("import os, graph_transforms; print(len(os.listdir('/proc/self/task')))") == "1\n"


def test_only_calls_with_arrays_need_another_package(python, facenet_path, clean_up):
    code = """
import sys
sys.modules.update(numpy=None, tensorflow=None, google=None, typing_extensions=None)
import graph_transforms as gt
graph = gt.load(sys.argv[1], inputs="input", outputs="embeddings").transform(sys.argv[2:], verify=True)
graph.summarize(), graph.nodes(), graph.compare(graph), graph.save("out.pb")
try:
    graph.run()
except ImportError as error:
    print(error)
"""
    assert "pip install numpy" in python(code, facenet_path, *clean_up)


@on_unix
def test_a_forked_child_gives_the_parents_result(python, facenet_path, clean_up):
    code = """
import os, sys, warnings, graph_transforms as gt
warnings.simplefilter("ignore", DeprecationWarning)
gt.set_threads(2)
graph = gt.load(sys.argv[1], inputs="input", outputs="embeddings")
job = lambda: graph.transform(sys.argv[2:], verify=True).transform("round_weights").to_bytes()
expected = job()
if os.fork() == 0:
    os._exit(job() != expected)
print(os.wait()[1])
"""
    assert python(code, facenet_path, *clean_up) == "0\n"


@on_unix
def test_other_threads_run_during_a_call(python, chain):
    # The call waits on a pipe that only another Python thread fills.
    code = """
import os, pathlib, sys, threading, graph_transforms as gt
os.mkfifo("pipe")
threading.Thread(target=lambda: pathlib.Path("pipe").write_text(sys.argv[1] + " " * 1_000_000)).start()
print(len(gt.load("pipe")))
"""
    assert python(code, chain("Neg").decode()) == "2\n"


def endless_loop():
    """A loop whose passes are so slow that the interpreter would take hours to reach its limit."""
    floats, flags = (f"attr {{ key: 'T' value {{ type: {dtype} }} }}" for dtype in ("DT_FLOAT", "DT_BOOL"))
    frame = "attr { key: 'frame_name' value { s: 'loop' } }"
    nodes = [
        ("x", "Placeholder", [], "attr { key: 'dtype' value { type: DT_FLOAT } }"),
        ("go", "Placeholder", [], "attr { key: 'dtype' value { type: DT_BOOL } }"),
        ("enter", "Enter", ["x"], floats + frame),
        ("always", "Enter", ["go"], flags + frame + "attr { key: 'is_constant' value { b: true } }"),
        ("merge", "Merge", ["enter", "next"], floats + "attr { key: 'N' value { i: 2 } }"),
        ("condition", "LoopCond", ["always", "^merge"], ""),
        ("switch", "Switch", ["merge", "condition"], floats),
        ("body", "Cos", ["switch:1"], floats),
        ("next", "NextIteration", ["body"], floats),
        ("y", "Exit", ["switch"], floats),
    ]
    return "".join(f"node {{ name: '{name}' op: '{op}' input: {inputs} {attrs} }}" for name, op, inputs, attrs in nodes)


@on_linux
def test_ctrl_c_stops_a_call_and_leaves_the_graph_usable(python):
    code = """
import os, signal, sys, threading, time, numpy, graph_transforms as gt
signal.signal(signal.SIGINT, signal.default_int_handler)
graph = gt.load(sys.argv[1].encode(), outputs="y")
x = numpy.ones(1_000_000, "float32")
threads = lambda: set(os.listdir("/proc/self/task"))
idle = threads()

def interrupt_the_worker():
    while not threads() - idle - {str(threading.get_native_id())}:
        time.sleep(0.01)
    os.kill(os.getpid(), signal.SIGINT)

threading.Thread(target=interrupt_the_worker, daemon=True).start()
try:
    graph.run({"x": x, "go": True})
except KeyboardInterrupt:
    print(graph.run({"x": 3, "go": False})["y"])
"""
    assert python(code, endless_loop()) == "3.0\n"


@on_unix
def test_ctrl_c_ends_a_program(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    command = [program("summarize_graph"), f"--in_graph={tmp_path / 'pipe'}"]
    # Tests that run in the background ignore SIGINT, and the program would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        # Opening the pipe returns once the program has opened it too.
        with open(tmp_path / "pipe", "wb"):
            process.send_signal(signal.SIGINT)
            assert process.wait(timeout=300) == -signal.SIGINT
        assert process.stderr.read() == b""


def test_the_programs_agree_with_the_package(facenet, facenet_path, clean_up, tmp_path):
    out = tmp_path / "out.pb"
    names = ["--inputs=input", "--outputs=embeddings"]
    flags = [f"--in_graph={facenet_path}", f"--out_graph={out}", f"--transforms={' '.join(clean_up)}"]
    assert run("transform_graph", *flags, *names).returncode == 0
    assert out.read_bytes() == facenet.transform(clean_up).to_bytes()
    assert json.loads(run("summarize_graph", flags[0], *names, "--json").stdout) == facenet.summarize().to_dict()
    statuses = [run("compare_graphs", out, other).returncode for other in (out, facenet_path, tmp_path / "absent")]
    assert statuses == [0, 1, 2]
    assert run("transform_graph", "--version").stdout == f"transform_graph {gt.__version__}\n"
