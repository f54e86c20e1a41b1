# An installation from a clone is in the same place. Its modules must not mix with the package's.
if [ -e /opt/condor-ledger/pyvenv.cfg ]; then
    aside=$(mktemp -d /opt/condor-ledger.from-clone.XXXX)
    mv -T /opt/condor-ledger "$aside"
    echo "The installation from a clone is now in $aside, which you may delete."
fi
