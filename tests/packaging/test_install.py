"""Dynatide works when installed outside the checkout, with only the extras that each use needs."""

import json
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PINS = (ROOT / "requirements.txt").as_uri()
THEIR_APP = """
from aws_cdk import App, Stack, aws_dynamodb as dynamodb
from dynatide_cdk import Autoscaler, WriteBuffer

app = App(outdir="out")
stack = Stack(app, "Shop", env={"account": "123456789012", "region": "eu-west-1"})
key = dynamodb.Attribute(name="id", type=dynamodb.AttributeType.STRING)
table = dynamodb.Table(stack, "Orders", table_name="orders", partition_key=key)
scaler = Autoscaler(stack, "Scaler", config="scaling.toml")
WriteBuffer(stack, "Buffer", table=table, topic=scaler.topic, wake_queue=scaler.work_queue)
app.synth()
"""


@pytest.fixture(scope="module")
def source(request, run, tmp_path_factory):
    if request.param == "git":
        return f"git+{ROOT.as_uri()}"
    folder = tmp_path_factory.mktemp("dist")
    run("uv", "build", "--quiet", "--python", sys.executable, "--out-dir", folder, ROOT)
    return next(folder.glob("*.whl")).as_uri()


@pytest.fixture
def install(run, source, tmp_path):
    def install(extras=""):
        run("uv", "venv", "--quiet", "--python", sys.executable, tmp_path / "env")
        programs = tmp_path / "env" / "bin"
        package = f"dynatide{extras} @ {source}"
        run("uv", "pip", "install", "--python", programs / "python", "--constraints", PINS, package)
        return programs

    return install


pytestmark = pytest.mark.parametrize("source", ["wheel", "git"], indirect=True)


def test_simulate_and_the_client_need_no_extra(install, run, tmp_path):
    programs = install()
    assert "on-demand" in run(programs / "dynatide", "simulate", cwd=tmp_path).lower()
    script = "import sys; from dynatide import BufferedTable; print(*sys.modules)"
    loaded = run(programs / "python", "-c", script, cwd=tmp_path).split()
    assert not {"numpy", "aws_cdk", "dynatide.cli"} & set(loaded)


def test_the_demo_runs_with_its_extra(install, run, tmp_path):
    assert "raise" in run(install("[demo]") / "dynatide", "demo", cwd=tmp_path).lower()


def test_another_app_synthesizes_both_constructs_for_arm(install, run, tmp_path):
    (tmp_path / "app.py").write_text(THEIR_APP)
    (tmp_path / "scaling.toml").write_text('[[tables]]\nmatch = "orders"\n')
    run(install("[cdk]") / "python", "app.py", cwd=tmp_path)

    resources = json.loads((tmp_path / "out/Shop.template.json").read_text())["Resources"]
    bundles = {
        function["Handler"].split(".")[1]: tmp_path / f"out/asset.{function['Code']['S3Key'][:-4]}"
        for function in (r["Properties"] for r in resources.values())
        if "Handler" in function
    }
    of_the_buffer = {"drainer", "buffer_removal"}
    assert (
        set(bundles) == {"controller", "watchdog", "handback", "recorder", "boost"} | of_the_buffer
    )
    for name, bundle in bundles.items():
        assert (bundle / f"dynatide_lambdas/{name}.py").is_file()
        assert (bundle / "boto3").is_dir()
        assert (bundle / "numpy").is_dir() == (name in ("controller", "recorder"))
    assert (bundles["watchdog"] / "dynatide.toml").read_text().endswith('"orders"\n')
    native = list(bundles["controller"].glob("numpy/_core/*.so"))
    assert native
    assert all(path.name.endswith("cpython-315-aarch64-linux-gnu.so") for path in native)
