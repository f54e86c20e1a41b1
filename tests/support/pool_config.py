"""The HTCondor configuration of a test pool: its defaults, but private, on loopback and quick to match."""

NODE_A = "node-a.pool.test"
NODE_B = "node-b.pool.test"
KFLOPS = {NODE_A: 1_000_000, NODE_B: 4_000_000}

DAEMON_FOLDERS = ["log", "spool", "lock", "run", *(f"execute-{host}" for host in KFLOPS)]

QUICK_TO_MATCH = """\
NEGOTIATOR_INTERVAL = 2
NEGOTIATOR_CYCLE_DELAY = 1
NEGOTIATOR_MIN_INTERVAL = 1
SCHEDD_INTERVAL = 2
SCHEDD_MIN_INTERVAL = 1
UPDATE_INTERVAL = 2
"""

POOL = """\
RELEASE_DIR = {release_directory}
LIBEXEC = {libexec}
LOCAL_DIR = {directory}
LOG = $(LOCAL_DIR)/log
SPOOL = $(LOCAL_DIR)/spool
LOCK = $(LOCAL_DIR)/lock
RUN = $(LOCAL_DIR)/run
SEC_PASSWORD_DIRECTORY = $(SPOOL)
SEC_TOKEN_SYSTEM_DIRECTORY = $(SPOOL)/tokens.d
USER_CONFIG_FILE =

EVENT_LOG = $(LOG)/EventLog
EVENT_LOG_MAX_SIZE = 1000000000
JOB_EPOCH_HISTORY = $(SPOOL)/epoch_history
# Or DAGMan aborts because its nodes log is under /tmp.
DAGMAN_USE_STRICT = 0

NETWORK_INTERFACE = 127.0.0.1
BIND_ALL_INTERFACES = false
ENABLE_IPV6 = false
NETWORK_HOSTNAME = ap.pool.test
CONDOR_HOST = 127.0.0.1
COLLECTOR_HOST = 127.0.0.1:{collector_port}
USE_SHARED_PORT = false
UID_DOMAIN = pool.test
TRUST_UID_DOMAIN = true
FILESYSTEM_DOMAIN = pool.test

SEC_DEFAULT_AUTHENTICATION_METHODS = FS
# Bindings newer than the schedd cannot authenticate otherwise. Unfit for a real pool.
SEC_FS_ENFORCE_CHANNEL_BINDING = false
# Or condor_reconfig stays anonymous and is denied.
SEC_ADMINISTRATOR_AUTHENTICATION = REQUIRED
ALLOW_READ = *
ALLOW_WRITE = *@*/127.0.0.1
ALLOW_DAEMON = {daemon_account}@*/127.0.0.1, root@*/127.0.0.1, condor_pool@*, condor@family
ALLOW_NEGOTIATOR = $(ALLOW_DAEMON)
ALLOW_ADMINISTRATOR = $(ALLOW_DAEMON)

# Leave the machine alone and contact no one.
BASE_CGROUP =
MOUNT_UNDER_SCRATCH =
DISCARD_SESSION_KEYRING_ON_STARTUP = false
ENABLE_KERNEL_TUNING = false
CONDOR_DEVELOPERS = NONE
CONDOR_DEVELOPERS_COLLECTOR = NONE
MAIL = /bin/true

POLLING_INTERVAL = 1
MASTER_BACKOFF_CONSTANT = 1
MASTER_BACKOFF_CEILING = 1

DAEMON_LIST = MASTER COLLECTOR NEGOTIATOR SCHEDD NODE_A NODE_B
DC_DAEMON_LIST = + NODE_A NODE_B
NUM_CPUS = 4
MEMORY = 4096
RUNBENCHMARKS = false
STARTD_ATTRS = KFlops Mips
"""

EXECUTE_HOST = """
{daemon} = $(STARTD)
{daemon}_ARGS = -f -local-name {daemon}
{daemon}_ENVIRONMENT = "_CONDOR_NETWORK_HOSTNAME={host} _CONDOR_KFlops={kflops} _CONDOR_Mips={mips}"
{daemon}.STARTD_LOG = $(LOG)/StartLog.{host}
{daemon}.STARTD_ADDRESS_FILE = $(LOG)/.startd_address.{host}
{daemon}.STARTD_CLAIM_ID_FILE = $(LOG)/.startd_claim_id.{host}
{daemon}.EXECUTE = $(LOCAL_DIR)/execute-{host}
"""


def pool_config(installation, directory, collector_port):
    pool = POOL.format(
        release_directory=installation.release_directory,
        libexec=installation.libexec,
        daemon_account=installation.accounts["condor"].name,
        directory=directory,
        collector_port=collector_port,
    )
    node_a = EXECUTE_HOST.format(daemon="NODE_A", host=NODE_A, kflops=KFLOPS[NODE_A], mips=20_000)
    node_b = EXECUTE_HOST.format(daemon="NODE_B", host=NODE_B, kflops=KFLOPS[NODE_B], mips=60_000)
    return pool + QUICK_TO_MATCH + node_a + node_b
