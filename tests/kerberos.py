"""A Kerberos realm on the loopback address, from MIT's programs, and Hadoop's settings for it."""

import os
import subprocess
from contextlib import contextmanager
from typing import NamedTuple

from hadoop_cluster import HOST, USER
from services import free_port, server

REALM = "OFFICE.TEST"
SERVICE = f"hadoop/localhost@{REALM}"

_CONFIG = """[libdefaults]
default_realm = {realm}
dns_lookup_kdc = false
dns_canonicalize_hostname = false
rdns = false
udp_preference_limit = 1
[kdcdefaults]
kdc_listen = {address}
kdc_tcp_listen = {address}
[realms]
{realm} = {{
  kdc = {address}
  database_name = {folder}/principals
  key_stash_file = {folder}/stash
}}
"""


class Security(NamedTuple):
    """Daemons pass no ticket on, so containers have only the job's delegation tokens."""

    settings: dict
    environment: dict
    daemon_environment: dict


@contextmanager
def realm(folder):
    port, config = free_port(), folder / "krb5.conf"
    config.write_text(_CONFIG.format(realm=REALM, address=f"{HOST}:{port}", folder=folder))
    shared = {
        "KRB5_CONFIG": str(config),
        "JAVA_TOOL_OPTIONS": f"-Djava.security.krb5.conf={config}",
    }
    environment = shared | {"KRB5_KDC_PROFILE": str(config), "PATH": f"{os.defpath}:/usr/sbin"}

    def call(*command):
        subprocess.run(command, env=environment, check=True, capture_output=True)

    def ticket(principal, name):
        call("kinit", "-k", "-t", folder / "keytab", "-c", folder / name, principal)
        return {"KRB5CCNAME": f"FILE:{folder / name}"}

    call("kdb5_util", "create", "-s", "-P", "for-tests")
    for principal in SERVICE, USER:
        call("kadmin.local", "addprinc", "-randkey", principal)
        call("kadmin.local", "ktadd", "-k", folder / "keytab", principal)
    with server(["krb5kdc", "-n"], port, environment):
        user, daemons = ticket(USER, "user.ticket"), ticket(SERVICE, "daemons.ticket")
        yield Security(_settings(folder / "keytab"), shared | user, shared | daemons)


def _settings(keytab):
    settings = {
        "hadoop.security.authentication": "kerberos",
        "hadoop.rpc.protection": "privacy",
        "dfs.block.access.token.enable": "true",
        "dfs.data.transfer.protection": "privacy",
        "ignore.secure.ports.for.testing": "true",
        "yarn.nodemanager.env-whitelist": "JAVA_HOME,PATH,KRB5_CONFIG,JAVA_TOOL_OPTIONS",
        "yarn.nodemanager.admin-env": "KRB5CCNAME=FILE:no-ticket",
    }
    for daemon in "dfs.namenode", "dfs.datanode":
        settings |= {f"{daemon}.kerberos.principal": SERVICE, f"{daemon}.keytab.file": keytab}
    for daemon in "yarn.resourcemanager", "yarn.nodemanager":
        settings |= {f"{daemon}.principal": SERVICE, f"{daemon}.keytab": keytab}
    return settings
