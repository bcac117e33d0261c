"""Hadoop's own daemons, each in a process of its own and on the loopback address.

`make test-hadoop` fetches their jars. With `secure`, every connection needs Kerberos or a token.
"""

import getpass
import os
import shutil
import subprocess
import time
import venv
from contextlib import ExitStack, contextmanager
from typing import NamedTuple
from xml.sax.saxutils import escape

from services import ARCHIVE, ROOT, SPARK_HOME, free_port, server, upload
from support import QUICK_JVM

from genreconf.locations import Location

JARS = ROOT / ".venv" / "jars"
HOST = "127.0.0.1"
USER = "analyst"  # Not the user of the daemons, whom HDFS never refuses.

_DATANODES = "datanode-1", "datanode-2"
_LOGGING = """log4j.rootLogger=INFO,console
log4j.appender.console=org.apache.log4j.ConsoleAppender
log4j.appender.console.layout=org.apache.log4j.SimpleLayout
"""


class Daemon(NamedTuple):
    main: str
    address: str  # The name of a setting.
    ready: str = ""  # What it logs by then.


_DAEMONS = {
    "namenode": Daemon("hdfs.server.namenode.NameNode", "dfs.namenode.rpc-address.office.first"),
    "datanode": Daemon(
        "hdfs.server.datanode.DataNode", "dfs.datanode.address", "Successfully sent block report"
    ),
    "resourcemanager": Daemon(
        "yarn.server.resourcemanager.ResourceManager", "yarn.resourcemanager.address"
    ),
    "nodemanager": Daemon(
        "yarn.server.nodemanager.NodeManager",
        "yarn.nodemanager.address",
        "Registered with ResourceManager",
    ),
}


def _addresses(*names):
    return {name: f"{HOST}:{free_port()}" for name in names}


def _write_site(folder, settings):
    """Clients and daemons read the same settings under each name."""
    folder.mkdir(parents=True, exist_ok=True)
    properties = "".join(
        f"<property><name>{name}</name><value>{escape(str(value))}</value></property>\n"
        for name, value in settings.items()
    )
    for name in "core", "hdfs", "yarn":
        (folder / f"{name}-site.xml").write_text(f"<configuration>\n{properties}</configuration>")


class Hadoop:
    """HDFS under the name service `office`, with two DataNodes, and YARN with one NodeManager."""

    def __init__(self, folder, stack, security=None):
        self.folder, self._stack, self._security = folder, stack, security
        self.daemons, self._running = {}, {}
        self._own_settings = {name: self._datanode_settings(name) for name in _DATANODES}
        self.settings = self._hdfs_settings() | self._yarn_settings()
        self.environment = {"HADOOP_CONF_DIR": str(folder / "conf"), "HADOOP_USER_NAME": USER}
        if security:
            namenode = self.settings["dfs.namenode.rpc-address.office.first"]
            by_name = {"fs.defaultFS": f"hdfs://{namenode.replace(HOST, 'localhost')}"}
            self.settings |= security.settings | by_name
            self.environment = {"HADOOP_CONF_DIR": str(folder / "conf")} | security.environment
        _write_site(folder / "conf", self.settings)

    @classmethod
    @contextmanager
    def running(cls, folder, security=None):
        """With HDFS started, and a folder `/user/analyst` in it."""
        with ExitStack() as stack:
            hadoop = cls(folder, stack, security)
            command, environment = hadoop._java("namenode", _DAEMONS["namenode"].main, {})
            subprocess.run([*command, "-format"], env=environment, check=True, capture_output=True)
            for name in "namenode", *_DATANODES:
                hadoop.start(name)
            home = f"/user/{USER}"
            hadoop.administer("-Dfs.permissions.umask-mode=022", "-mkdir", "-p", home)
            hadoop.administer("-chown", USER, home)
            yield hadoop

    def start(self, name):
        """Start a daemon, and wait until it is ready."""
        kind = name.partition("-")[0]
        settings = self._own_settings.get(name, {})
        command, environment = self._java(name, _DAEMONS[kind].main, settings)
        port = int((self.settings | settings)[_DAEMONS[kind].address].rpartition(":")[2])
        self._running[name] = running = self._stack.enter_context(ExitStack())
        log = self.folder / f"{name}.log"
        output = running.enter_context(log.open("w"))
        self.daemons[name] = running.enter_context(server(command, port, environment, output))
        wait_until(lambda: _DAEMONS[kind].ready in log.read_text())

    @contextmanager
    def without(self, *names):
        """Kill daemons, and start them again when the block ends."""
        for name in names:
            self._running.pop(name).close()
            del self.daemons[name]
        try:
            yield
        finally:
            for name in names:
                self.start(name)
            self.administer("-safemode", "wait", program="hdfs.tools.DFSAdmin")

    def start_yarn(self):
        """Also makes a Python without packages, so that containers depend on the archive."""
        if "nodemanager" not in self.daemons:
            venv.create(self.folder / "bare")
            self.start("resourcemanager")
            self.start("nodemanager")

    def shared(self, archive):
        """The URI of an archive on HDFS. YARN unpacks it once, and keeps it for later jobs."""
        uri = f"hdfs:///user/{USER}/{archive.name}"
        if not Location.of(uri).exists():
            upload(archive, uri)
        return uri

    def administer(self, *arguments, program="fs.FsShell"):
        """Run `hadoop fs`, or another of its programs, as the superuser."""
        command, environment = self._java("shell", program, {})
        subprocess.run([*command, *arguments], env=environment, check=True, capture_output=True)

    def command(self, job, *arguments, mode="client", archive=ARCHIVE, options=()):
        """A job as the manual submits it, scaled down to this machine."""
        launcher = [SPARK_HOME / "bin" / "spark-submit", "--deploy-mode", mode]
        launcher += ["--properties-file", ROOT / "conf" / "yarn.properties"]
        settings = {
            "spark.yarn.dist.archives": f"{archive}#env",
            "spark.yarn.jars": f"local:{SPARK_HOME}/jars/*",
            "spark.yarn.report.interval": "200ms",
            "spark.yarn.scheduler.initial-allocation.interval": "100ms",
            "spark.pyspark.python": self.folder / "bare" / "bin" / "python",
            "spark.executor.instances": 1,
            "spark.executor.cores": 1,
            "spark.ui.enabled": "false",
            "spark.driver.host": HOST,
            "spark.driver.bindAddress": HOST,
        }
        for process in "driver", "executor", "yarn.am":
            settings[f"spark.{process}.extraJavaOptions"] = QUICK_JVM
        for process in "executorEnv", "yarn.appMasterEnv":
            settings[f"spark.{process}.SPARK_LOCAL_IP"] = HOST
        if mode == "client":
            settings["spark.pyspark.driver.python"] = os.environ["PYSPARK_PYTHON"]
        for name, value in settings.items():
            launcher += ["--conf", f"{name}={value}"]
        return list(map(str, [*launcher, *options, ROOT / "jobs" / f"{job}.py", *arguments]))

    def processes(self):
        """The daemons and their containers."""
        daemons = list(self.daemons.values())
        return daemons + [child for daemon in daemons for child in daemon.children(recursive=True)]

    def _java(self, name, main, settings):
        """The command and the environment of one of Hadoop's programs."""
        conf = self.folder / name / "conf"
        _write_site(conf, self.settings | settings)
        (conf / "log4j.properties").write_text(_LOGGING)
        java_home = os.getenv("JAVA_HOME") or _java_home()
        command = [f"{java_home}/bin/java", "-Xmx512m", *QUICK_JVM.split()]
        command += ["-Djdk.lang.Process.launchMechanism=VFORK"]  # It runs chmod for every file.
        command += ["--add-opens=java.base/java.lang=ALL-UNNAMED", "-cp", f"{conf}:{JARS}/hadoop/*"]
        command += [f"org.apache.hadoop.{main}"]
        environment = {"PATH": os.defpath, "JAVA_HOME": java_home, "HADOOP_HOME": str(conf)}
        if self._security:
            environment |= self._security.daemon_environment
        return command, environment

    def _hdfs_settings(self):
        """With a name service, a client that does not find these settings reaches nothing."""
        proxy = "org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider"
        namenode = f"{HOST}:{free_port()}"
        return {
            "fs.defaultFS": "hdfs://office",
            "fs.permissions.umask-mode": "027",
            "hadoop.tmp.dir": self.folder / "tmp",
            "dfs.nameservices": "office",
            "dfs.ha.namenodes.office": "first",
            "dfs.client.failover.proxy.provider.office": proxy,
            "dfs.client.failover.max.attempts": 2,
            "dfs.namenode.rpc-address.office.first": namenode,
            **_addresses("dfs.namenode.http-address.office.first"),
            "dfs.datanode.hostname": HOST,
            "dfs.replication": 2,
            "dfs.heartbeat.interval": "1s",
            "dfs.namenode.safemode.extension": 0,
            "dfs.cluster.administrators": getpass.getuser(),
        }

    def _datanode_settings(self, name):
        ports = _addresses(*(f"dfs.datanode.{kind}address" for kind in ("", "ipc.", "http.")))
        return ports | {"dfs.datanode.data.dir": self.folder / name / "blocks"}

    def _yarn_settings(self):
        manager = ("", "scheduler.", "resource-tracker.", "admin.", "webapp.")
        return {
            **_addresses(*(f"yarn.resourcemanager.{kind}address" for kind in manager)),
            **_addresses(*(f"yarn.nodemanager.{k}address" for k in ("", "localizer.", "webapp."))),
            "yarn.resourcemanager.hostname": HOST,
            "yarn.resourcemanager.nodemanagers.heartbeat-interval-ms": 200,
            "yarn.nodemanager.hostname": HOST,
            "yarn.nodemanager.bind-host": HOST,
            "yarn.nodemanager.local-dirs": self.folder / "containers",
            "yarn.nodemanager.log-dirs": self.folder / "logs",
            "yarn.nodemanager.resource.memory-mb": 32768,
            "yarn.nodemanager.vmem-check-enabled": "false",
            "yarn.nodemanager.disk-health-checker.enable": "false",
            "yarn.scheduler.capacity.root.queues": "default",
            "yarn.scheduler.capacity.root.default.capacity": 100,
            "yarn.scheduler.capacity.maximum-am-resource-percent": 1,
            "yarn.scheduler.capacity.node-locality-delay": -1,
        }


def _java_home():
    return os.path.dirname(os.path.dirname(os.path.realpath(shutil.which("java"))))


def wait_until(condition):
    for _ in range(1800):
        if condition():
            return
        time.sleep(0.1)
    raise TimeoutError
