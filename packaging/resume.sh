[ ! -d /run/systemd/system ] || systemctl daemon-reload || true
if [ -e /run/condor-ledger.was-running ]; then
    rm /run/condor-ledger.was-running
    systemctl start condor-ledger.service ||
        echo "condor-ledger did not start again. See: journalctl -u condor-ledger" >&2
fi
