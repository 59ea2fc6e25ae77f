from tests.servers.kube import kube  # noqa: F401
from tests.servers.s3 import s3, s3_server  # noqa: F401
from tests.system.conftest import laptop, on_laptop, own_settings  # noqa: F401
from tests.vm.machine import kube_server, shared  # noqa: F401
