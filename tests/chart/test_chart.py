"""The library chart, as a driver's chart uses it."""

import json
import unittest

from charts import ROOT, Refused, bare, example, helm, pod, render

PROBES = ("startupProbe", "livenessProbe", "readinessProbe")


class Defaults(unittest.TestCase):
    def test_both_charts_pass_lint(self):
        for chart in (example(), ROOT / "static/chart/plugprobe"):
            self.assertIn("0 chart(s) failed", helm("lint", "--strict", chart))

    def test_probes_sit_on_the_plugin_and_ask_the_sidecar(self):
        plugin, sidecar = pod()["containers"]
        self.assertEqual(
            [plugin[probe]["grpc"]["service"] for probe in PROBES],
            ["startup", "liveness", "readiness"],
        )
        for probe in PROBES:
            self.assertEqual(plugin[probe]["grpc"]["port"], sidecar["ports"][0]["containerPort"])
            self.assertEqual(plugin[probe]["timeoutSeconds"], 10)

    def test_sidecar_has_one_probe_of_its_own(self):
        sidecar = pod()["containers"][1]
        self.assertEqual(sidecar.keys() & PROBES, {"livenessProbe"})
        self.assertEqual(sidecar["livenessProbe"]["httpGet"], {"path": "/ping", "port": 51515})

    def test_sidecar_explains_waits_out_busy_and_knows_its_pod(self):
        sidecar = pod()["containers"][1]
        self.assertEqual(sidecar["args"][:2], ["serve", "dra:gpu.example.com"])
        self.assertLessEqual(
            {"--explain", "--busy-grace=2m", "--healthcheck-port=51515"},
            set(sidecar["args"]),
        )
        self.assertIn(
            {
                "name": "POD_UID",
                "valueFrom": {"fieldRef": {"fieldPath": "metadata.uid"}},
            },
            sidecar["env"],
        )

    def test_sidecar_is_confined(self):
        sidecar = pod()["containers"][1]
        self.assertEqual(sidecar["securityContext"]["runAsUser"], 0)
        self.assertEqual(sidecar["securityContext"]["capabilities"], {"drop": ["ALL"]})
        self.assertEqual(sidecar["resources"]["limits"], {"memory": "16Mi"})
        self.assertEqual([mount["readOnly"] for mount in sidecar["volumeMounts"]], [True, True])

    def test_gate_takes_any_instance_of_the_driver_whatever_the_port(self):
        values = {
            "clientImage": "client",
            "plugprobe": {"port": -1, "gateArgs": ["--deadline=5m"]},
        }
        client = pod(values, name="driver-client")
        (gate,) = client["initContainers"]
        self.assertEqual((gate["args"][0], gate["args"][-1]), ("wait", "--deadline=5m"))
        self.assertNotIn("--deadline=10m", gate["args"])
        self.assertNotIn("POD_UID", json.dumps(gate))
        self.assertEqual(
            [each["name"] for each in gate["volumeMounts"]],
            [each["name"] for each in client["volumes"]],
        )


class MissingValues(unittest.TestCase):
    def test_no_values_at_all(self):
        self.assertEqual(pod(chart=bare()), pod())

    def test_values_not_passed_to_the_template(self):
        template = 'sidecar: {{ include "plugprobe.sidecar" (dict "driver" "gpu.example.com") | nindent 2 }}'
        self.assertEqual(render(chart=bare(template))[0]["sidecar"], pod()["containers"][1:])

    def test_each_key_null(self):
        schema = json.loads((ROOT / "static/chart/plugprobe/values.schema.json").read_text())
        keys = schema["properties"].keys() - {"global"}
        self.assertEqual(pod({"plugprobe": dict.fromkeys(keys)}), pod())
        self.assertEqual(
            pod(
                {
                    "plugprobe": {
                        "image": {"tag": None},
                        "livenessProbe": {"periodSeconds": None},
                    }
                }
            ),
            pod(),
        )

    def test_whole_section_null(self):
        self.assertEqual(pod({"plugprobe": None}), pod())

    def test_no_driver_is_refused_with_an_example(self):
        with self.assertRaisesRegex(Refused, "pass the driver's name"):
            render(chart=bare('{{ include "plugprobe.sidecar" . }}'))


class Port(unittest.TestCase):
    def test_zero_is_refused_with_advice(self):
        unchecked = ["--skip-schema-validation", "--set-string=plugprobe.port=0"]
        for values, flags in [
            ({"plugprobe": {"port": 0}}, []),
            ({}, ["--set=plugprobe.port=0"]),
            ({}, unchecked),
        ]:
            with (
                self.subTest(flags),
                self.assertRaisesRegex(Refused, "port 0 cannot be probed: give a port from 1"),
            ):
                render(values, *flags)

    def test_negative_leaves_out_sidecar_probes_and_volumes(self):
        spec = pod({"plugprobe": {"port": -1}})
        (plugin,) = spec["containers"]
        self.assertFalse(plugin.keys() & PROBES)
        self.assertEqual([volume["name"] for volume in spec["volumes"]], ["registry", "plugins"])

    def test_another_moves_sidecar_and_probes_together(self):
        plugin, sidecar = pod({"plugprobe": {"port": 65535}})["containers"]
        self.assertIn("--healthcheck-port=65535", sidecar["args"])
        self.assertEqual({plugin[probe]["grpc"]["port"] for probe in PROBES}, {65535})

    def test_host_network_keeps_off_the_ephemeral_range(self):
        for port in (None, 32768, 60999):
            with self.subTest(port), self.assertRaisesRegex(Refused, "outgoing connection.*set port"):
                render({"plugprobe": {"hostNetwork": True, "port": port}})
        for port in (-1, 9815, 61000):
            self.assertEqual(
                pod({"plugprobe": {"hostNetwork": True, "port": port}}), pod({"plugprobe": {"port": port}})
            )

    def test_extra_arguments_cannot_move_it_behind_the_probes(self):
        with self.assertRaisesRegex(Refused, "set port, not --healthcheck-port"):
            render({"plugprobe": {"extraArgs": ["--healthcheck-port=0"]}})


def gate_with(check, **values):
    template = """
{{- $probe := dict "driver" "a" "check" .Values.check "values" .Values.plugprobe }}
gates: {{ include "plugprobe.gate" $probe | nindent 2 }}
volumes: {{ include "plugprobe.gateVolumes" $probe | nindent 2 }}
"""
    (spec,) = render({"check": check, "plugprobe": values}, chart=bare(template))
    return spec["gates"][0], spec["volumes"]


def mounts(check, **values):
    """Each path in the sidecar, with the host's folder that is mounted there."""
    spec = with_check(check, **values)
    folders = {volume["name"]: volume["hostPath"]["path"] for volume in spec["volumes"] or []}
    return {mount["mountPath"]: folders.get(mount["name"]) for mount in spec["containers"][0].get("volumeMounts", [])}


def with_check(check, **values):
    template = """
{{- $probe := dict "driver" "a" "check" .Values.check "values" .Values.plugprobe }}
containers: {{ include "plugprobe.sidecar" $probe | nindent 2 }}
volumes: {{ include "plugprobe.volumes" $probe | nindent 2 }}
"""
    return render({"check": check, "plugprobe": values}, chart=bare(template))[0]


class KubeletView(unittest.TestCase):
    def test_each_value_adds_its_flag_and_its_read_only_mount_to_sidecar_and_gate(self):
        resources = "/var/lib/kubelet/pod-resources"
        for key, flag, host_path, mount_path in [
            ("kubeletSockets", "--kubelet-sockets=/host/net/unix", "/proc/1/net", "/host/net"),
            ("podResources", f"--pod-resources={resources}", resources, resources),
        ]:
            values = {"clientImage": "client", "plugprobe": {key: True, "gateArgs": ["--kubelet-version=1.33"]}}
            driver, client = pod(values), pod(values, name="driver-client")
            for spec, container in [(driver, driver["containers"][1]), (client, client["initContainers"][0])]:
                volume = spec["volumes"][-1]
                self.assertIn(flag, container["args"])
                self.assertEqual(volume["hostPath"], {"path": host_path, "type": "Directory"})
                self.assertEqual(
                    container["volumeMounts"][2:], [{"name": volume["name"], "mountPath": mount_path, "readOnly": True}]
                )

    def test_a_gate_that_looks_for_a_dra_connection_must_be_told_the_kubelets_version(self):
        for check in ("dra:a", "plugins:require=a"):
            with self.subTest(check), self.assertRaisesRegex(Refused, "gateArgs, as in --kubelet-version=1.33"):
                gate_with(check, kubeletSockets=True)
        gate, _ = gate_with("device:/var/lib/kubelet/device-plugins/a.sock", kubeletSockets=True)
        self.assertIn("--kubelet-sockets=/host/net/unix", gate["args"])

    def test_what_needs_the_cluster_build_gets_its_image(self):
        own = {"repository": "example.com/plugprobe"}
        for check, values, cause in [
            ("dra:a", {"clusterView": True}, "clusterView"),
            ("https://example.com/", {}, "https://"),
            ("dra:a", {"extraArgs": ["--agent=a=b=c"]}, "--agent"),
        ]:
            with self.subTest(cause):
                self.assertIn("localhost/plugprobe-cluster:", with_check(check, **values)["containers"][0]["image"])
                with self.assertRaisesRegex(
                    Refused, f"{cause} needs the cluster build: .*example.com/plugprobe-cluster"
                ):
                    with_check(check, image=own, **values)

    def test_cluster_view_tells_the_gate_its_node(self):
        (gate,) = pod({"clientImage": "client", "plugprobe": {"clusterView": True}}, name="driver-client")[
            "initContainers"
        ]
        self.assertEqual((gate["args"][-1], gate["env"][0]["name"]), ("--cluster-view", "NODE_NAME"))

    def test_restart_needs_the_socket_table(self):
        with self.assertRaisesRegex(Refused, "needs kubeletSockets"):
            render({"plugprobe": {"restartUnregistered": "1m"}})
        sidecar = pod({"plugprobe": {"restartUnregistered": "1m", "kubeletSockets": True}})["containers"][1]
        self.assertIn("--restart-unregistered=1m", sidecar["args"])


class Mounts(unittest.TestCase):
    def test_a_socket_under_the_kubelets_folders_gets_its_own(self):
        devices, nfs = "/var/lib/kubelet/device-plugins", "/k0s/plugins/csi-nfsplugin"
        for check, folder in [
            (f"device:{devices}/a-*.sock,resource=a.io/b", devices),
            (f"a=device:unix://{devices}/a.sock", devices),
            (f"csi:{nfs}/csi.sock", nfs),
            (f"grpc:unix:{nfs}/health,service=a", nfs),
            (f"http://localhost/ready,socket={nfs}/http.sock", nfs),
        ]:
            with self.subTest(check):
                self.assertEqual(mounts(check, kubeletRoot="/k0s"), {folder: folder})

    def test_socket_dir_is_mounted_where_the_check_looks(self):
        self.assertEqual(mounts("csi:/csi/csi.sock", socketDir="/var/lib/pmem/"), {"/csi": "/var/lib/pmem"})
        self.assertEqual(
            mounts("csi:/var/lib/pmem/a/csi.sock", socketDir="/var/lib/pmem"), {"/var/lib/pmem": "/var/lib/pmem"}
        )

    def test_a_socket_in_one_of_the_pods_volumes_needs_no_host_path(self):
        self.assertEqual(
            mounts("csi:/csi/csi.sock", extraVolumeMounts=[{"name": "a", "mountPath": "/csi/"}]), {"/csi/": None}
        )

    def test_a_path_that_nothing_would_mount_is_refused(self):
        for check, values, advice in [
            ("csi:/csi/csi.sock", {}, "/csi/csi.sock is not under kubeletRoot .* set socketDir"),
            ("dra:a", {"extraArgs": ["status-file:/status/nodes.yaml"]}, "/status/nodes.yaml .* extraVolumeMounts"),
            ("csi:csi.sock", {"socketDir": "/a"}, "nothing can be mounted for csi.sock"),
            ("csi:/csi.sock", {"socketDir": "/a"}, "nothing can be mounted for /csi.sock"),
        ]:
            with self.subTest(check), self.assertRaisesRegex(Refused, advice):
                with_check(check, **values)

    def test_further_checks_get_their_folders_once(self):
        more = ["--listen", "unix:/run/a.sock", "--listen=unix:/run/b.sock", "second=dra:b", "--driver-name", "c"]
        folders = [f"/var/lib/kubelet/{name}" for name in ("plugins_registry", "plugins/a", "plugins/b", "plugins/c")]
        self.assertEqual(list(mounts("dra:a", extraArgs=more).items()), list(zip(folders, folders)))

    def test_a_folder_where_volumes_are_staged_follows_the_hosts_unmounts(self):
        for check in ("csi:a", "plugins:", "csi:/var/lib/kubelet/plugins/a.sock"):
            found = {each["mountPath"]: each for each in with_check(check)["containers"][0]["volumeMounts"]}
            self.assertEqual(found["/var/lib/kubelet/plugins"]["mountPropagation"], "HostToContainer")

    def test_a_gate_that_asks_a_port_has_no_host_path_and_no_privilege(self):
        for_plugins = {"kubeletSockets": True, "clusterView": True, "nonRootPlugin": True, "seLinuxType": "spc_t"}
        for check in (
            "http://cache:8080/ready",
            "tcp://db:5432",
            "grpc:plugprobe-node.kube-system.svc:51515,service=a",
        ):
            with self.subTest(check):
                gate, volumes = gate_with(check, socketDir="/a", **for_plugins)
                self.assertEqual((gate, volumes), (gate_with(check)[0], None))
                self.assertEqual(gate["args"], ["wait", check, "--timeout=10s", "--deadline=10m"])
                self.assertNotIn("volumeMounts", gate)
                self.assertIs(gate["securityContext"]["runAsNonRoot"], True)


class Checks(unittest.TestCase):
    def test_deep_reaches_sidecar_and_gate(self):
        for deep, option in [(True, "deep=true"), ("liveness", "deep=liveness")]:
            values = {"clientImage": "client", "plugprobe": {"deep": deep}}
            sidecar = pod(values)["containers"][1]
            (gate,) = pod(values, name="driver-client")["initContainers"]
            self.assertEqual(sidecar["args"][1], f"dra:gpu.example.com,{option}")
            self.assertEqual(gate["args"][1], "dra:gpu.example.com,deep=true")

    def test_deep_is_refused_for_another_kind(self):
        with self.assertRaisesRegex(Refused, "deep is for a dra: check"):
            with_check("csi:a", deep=True)

    def test_a_csi_driver_is_looked_for_in_both_usual_places_unless_its_folder_is_given(self):
        for values, folders in [
            ({}, ["plugins", "csi-plugins"]),
            ({"socketDir": "/var/lib/kubelet/plugins/csi-nfsplugin/"}, ["plugins/csi-nfsplugin"]),
        ]:
            volumes = with_check("csi:nfs.csi.k8s.io", **values)["volumes"][1:]
            paths = [volume["hostPath"]["path"].removeprefix("/var/lib/kubelet/") for volume in volumes]
            self.assertEqual(paths, folders)

    def test_a_grace_is_given_only_if_a_check_uses_it(self):
        for check, more, graces in [
            ("gpu=dra:a", [], ["--grace=0s", "--busy-grace=2m"]),
            ("csi:a", [], ["--grace=0s"]),
            ("csi:a", ["dra:b"], ["--grace=0s", "--busy-grace=2m"]),
            ("plugins:", [], []),
            ("device:/var/lib/kubelet/device-plugins/a.sock", [], ["--grace=30s"]),
        ]:
            with self.subTest(check):
                args = with_check(check, extraArgs=more)["containers"][0]["args"]
                self.assertEqual([arg for arg in args if "grace=" in arg], graces)

    def test_status_is_told_the_port(self):
        sidecar = pod({"plugprobe": {"port": 9815}})["containers"][1]
        self.assertIn({"name": "HEALTHCHECK_PORT", "value": "9815"}, sidecar["env"])


class Overrides(unittest.TestCase):
    def test_one_key_changes_and_its_neighbours_stay(self):
        values = {
            "livenessProbe": {"failureThreshold": 7},
            "securityContext": {"readOnlyRootFilesystem": False},
        }
        expected = pod()
        expected["containers"][0]["livenessProbe"]["failureThreshold"] = 7
        expected["containers"][1]["securityContext"]["readOnlyRootFilesystem"] = False
        self.assertEqual(pod({"plugprobe": values}), expected)

    def test_timeout_reaches_both_sides(self):
        plugin, sidecar = pod({"plugprobe": {"timeoutSeconds": 30}})["containers"]
        self.assertIn("--timeout=30s", sidecar["args"])
        self.assertEqual({plugin[probe]["timeoutSeconds"] for probe in PROBES}, {30})

    def test_sidecars_probe_follows_a_quicker_plugin_probe_unless_it_is_set(self):
        quick = {"timeoutSeconds": 4, "livenessProbe": {"periodSeconds": 1}}
        for values, period in [(quick, 1), (quick | {"sidecarProbe": {"periodSeconds": 7}}, 7)]:
            probe = pod({"plugprobe": values})["containers"][1]["livenessProbe"]
            self.assertEqual((probe["periodSeconds"], probe["timeoutSeconds"]), (period, period))

    def test_non_root_plugin_and_selinux_reach_sidecar_and_gate(self):
        own = {"capabilities": {"add": ["KILL"]}, "seLinuxOptions": {"level": "s0"}}
        values = {
            "clientImage": "client",
            "plugprobe": {"nonRootPlugin": True, "seLinuxType": "spc_t", "securityContext": own},
        }
        for container in (pod(values)["containers"][1], pod(values, name="driver-client")["initContainers"][0]):
            context = container["securityContext"]
            self.assertEqual(context["capabilities"], {"drop": ["ALL"], "add": ["KILL", "DAC_OVERRIDE"]})
            self.assertEqual(context["seLinuxOptions"], {"level": "s0", "type": "spc_t"})

    def test_no_busy_grace(self):
        self.assertIn(
            "--busy-grace=0",
            pod({"plugprobe": {"busyGrace": 0}})["containers"][1]["args"],
        )

    def test_digest_replaces_tag(self):
        image = {"repository": "example.com/plugprobe", "digest": "sha256:abc"}
        self.assertEqual(
            pod({"plugprobe": {"image": image}})["containers"][1]["image"],
            "example.com/plugprobe@sha256:abc",
        )

    def test_kubelet_root_moves_flag_mounts_and_volumes(self):
        spec = pod({"plugprobe": {"kubeletRoot": "/data/kubelet/"}})
        self.assertIn("--kubelet-root=/data/kubelet", spec["containers"][1]["args"])
        self.assertNotIn("/var/lib/kubelet", json.dumps(spec))

    def test_two_sidecars_in_one_pod_share_no_name(self):
        template = """
{{- $dra := dict "driver" "a" }}
{{- $csi := dict "driver" "b" "check" "csi:b" "values" (dict "name" "csi" "port" 9808) }}
containers: {{ range list $dra $csi }}{{ include "plugprobe.sidecar" . | nindent 2 }}{{ end }}
volumes: {{ range list $dra $csi }}{{ include "plugprobe.volumes" . | nindent 2 }}{{ end }}
"""
        (spec,) = render(chart=bare(template))
        self.assertEqual([each["args"][1] for each in spec["containers"]], ["dra:a", "csi:b"])
        self.assertEqual(len({each["name"] for each in spec["containers"] + spec["volumes"]}), 7)

    def test_an_index_gives_a_second_sidecar_with_the_same_values_its_own_name_and_port(self):
        template = """
{{- $both := list (dict "driver" "a" "values" .Values.plugprobe) (dict "driver" "b" "index" 1 "values" .Values.plugprobe) }}
containers: {{ range $both }}{{ include "plugprobe.sidecar" . | nindent 2 }}{{ end }}
probes: {{ include "plugprobe.probes" (last $both) | nindent 2 }}
"""
        for values, ports in [({}, [51515, 51516]), ({"port": 9815}, [9815, 9816])]:
            (spec,) = render({"plugprobe": values}, chart=bare(template))
            self.assertEqual([each["name"] for each in spec["containers"]], ["plugprobe", "plugprobe-1"])
            self.assertEqual([each["ports"][0]["containerPort"] for each in spec["containers"]], ports)
            self.assertEqual({probe["grpc"]["port"] for probe in spec["probes"].values()}, {ports[1]})
        self.assertEqual(
            render({"plugprobe": {"port": -1}}, chart=bare(template)), [{"containers": None, "probes": None}]
        )

    def test_a_renamed_sidecar_needs_a_port_and_a_renamed_gate_does_not(self):
        with self.assertRaisesRegex(Refused, "the sidecar second .* set its port too"):
            with_check("dra:a", name="second")
        self.assertEqual(gate_with("dra:a", name="second")[0]["name"], "second-gate")

    def test_schema_names_the_bad_key(self):
        bad = [
            ("port", "51515"),
            ("port", 65536),
            ("prot", 1),
            ("busyGrace", "soon"),
            ("timeoutSeconds", 0),
        ]
        bad += [
            ("kubeletRoot", "kubelet"),
            ("name", "Probe"),
            ("livenessProbe", {"grpc": {"port": 1}}),
        ]
        bad += [("readinessProbe", {"terminationGracePeriodSeconds": 1})]
        for key, value in bad:
            with (
                self.subTest(key),
                self.assertRaisesRegex(Refused, f"(?s)schema.*{key}"),
            ):
                render({"plugprobe": {key: value}})
