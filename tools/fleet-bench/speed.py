"""Runs oneflight-fleet-bench against a server that has a socket, a port and a port with TLS."""

import os
import subprocess
import sys

from servers import SERVER, Server, Site


def main(program: str) -> int:
    subprocess.run([SERVER, "--version"], check=True)
    with Site() as site:
        key, certificate, tls_port = site.folder / "key", site.folder / "cert", site.port()
        request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1"
        names = "-subj /CN=bench -addext subjectAltName=IP:127.0.0.1"
        files = ["-keyout", str(key), "-out", str(certificate)]
        subprocess.run([*request.split(), *names.split(), *files], check=True, capture_output=True)
        tls = [f'tls-key-file "{key}"', f'tls-cert-file "{certificate}"', "tls-auth-clients no"]
        redis = Server(site, f"tls-port {tls_port}", *tls)
        command = [program, str(redis.socket), str(redis.port), str(tls_port)]
        environment = {**os.environ, "SSL_CERT_FILE": str(certificate)}
        done = subprocess.run(command, env=environment, check=False)
    return done.returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
