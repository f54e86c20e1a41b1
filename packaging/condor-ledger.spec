# build.py fills this in and stages the files. The wheels are finished, so nothing may strip or rewrite them.
%global __os_install_post %{nil}
%global debug_package %{nil}
%global _build_id_links none
%global _binary_payload w3.zstdio
%global _binary_filedigest_algorithm 8

Name: condor-ledger
Version: @VERSION@
Release: 1.el9
Summary: A durable record of every attempt of every HTCondor job
License: Apache-2.0
Packager: @MAINTAINER@
# The libraries inside are private: they must neither be offered to other packages nor be asked of them.
AutoReqProv: no
Requires: python3.12, glibc >= 2.28, libstdc++, /bin/kill
Requires(pre): coreutils, findutils
Requires(post): python3.12, systemd
Requires(preun): findutils, systemd

%description
A daemon that follows HTCondor's event log, history and queue. It keeps each
job's attempts, serves reports and metrics, and can enforce timeout rules.

The Python libraries in /opt/condor-ledger keep their own licences.

%install
cp -al "%{staged}/." "%{buildroot}"

%pre
# A running daemon would load modules, and start children, from a mix of the two versions.
if [ -d /run/systemd/system ] && systemctl is-active --quiet condor-ledger.service; then
    touch /run/condor-ledger.was-running
    systemctl stop condor-ledger.service || :
fi
if [ "$1" = 1 ]; then
    @SET_ASIDE@
else
    find /opt/condor-ledger -name __pycache__ -prune -exec rm -rf {} + || :
fi

%post
systemd-sysusers condor-ledger.conf || :

%preun
if [ "$1" = 0 ]; then
    systemctl --quiet disable --now condor-ledger.service || :
    find /opt/condor-ledger -name __pycache__ -prune -exec rm -rf {} + || :
fi

%postun
[ ! -d /run/systemd/system ] || systemctl daemon-reload || :

%posttrans
# This runs once the files of an older version are gone.
umask 022
/opt/condor-ledger/bin/python -I -W ignore -m compileall -qq -j0 /opt/condor-ledger/lib/python3 || :
@RESUME@
echo "Next, as root: condor-ledger setup"

%files
%defattr(-,root,root,-)
/opt/condor-ledger
/usr/bin/condor-ledger
/usr/lib/systemd/system/condor-ledger.service
/usr/lib/sysusers.d/condor-ledger.conf
%doc /usr/share/doc/condor-ledger
%dir /etc/condor-ledger
%dir /etc/condor-ledger/conf.d
%config(noreplace) /etc/condor-ledger/config.toml
