//go:build linux

package deploy

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/ramify-mq/ramify/test/support/program"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

const installed = "/usr/local/bin/ramify"

// valuesOf lists what follows the prefix on each line that has it.
func valuesOf(text, prefix string) (values []string) {
	for line := range strings.Lines(text) {
		if value, found := strings.CutPrefix(line, prefix); found {
			values = append(values, strings.TrimSpace(value))
		}
	}
	return values
}

func fromUnit(t *testing.T, file, host string) *server {
	const credentials = "/run/credentials/unit"
	unit := strings.NewReplacer("%d", credentials, "%S", "/var/lib", "%t", "/run", "%H", host).Replace(read(t, "systemd/"+file))
	name, source, _ := strings.Cut(valuesOf(unit, "LoadCredential=")[0], ":")
	return &server{host: host, args: strings.Fields(valuesOf(unit, "ExecStart="+installed)[0]), env: valuesOf(unit, "Environment="),
		tokens: map[string]string{credentials + "/" + name: filepath.Base(source)},
		kept: append(valuesOf(strings.ReplaceAll(unit, "StateDirectory=", "kept /var/lib/"), "kept "),
			valuesOf(strings.ReplaceAll(unit, "RuntimeDirectory=", "kept /run/"), "kept ")...)}
}

func TestTheSystemdUnits(t *testing.T) {
	s := newSite(t, initIn(t, "systemd/ramify.service"))
	var nodes []*server
	for _, host := range []string{"a.example", "b.example", "c.example"} {
		nodes = append(nodes, fromUnit(t, "ramify.service", host))
	}
	proxy := fromUnit(t, "ramify-proxy.service", "d.example")
	s.prove(nodes, proxy, func() string { return "unix://" + proxy.root + "/run/ramify/proxy.sock" })

	s.Check(nodes[1].process.Terminate())
	nodes[1].env = fromUnit(t, "ramify.service", "renamed.example").env
	s.start(nodes[1])
	s.awaitReady(nodes[1])
}

func TestTheUnitsAlwaysRestart(t *testing.T) {
	for _, file := range []string{"ramify.service", "ramify-proxy.service"} {
		unit, service, _ := strings.Cut(read(t, "systemd/"+file), "[Service]")
		if !slices.Equal(valuesOf(service, "Restart="), []string{"always"}) || strings.Contains(service, "RestartPreventExitStatus") {
			t.Errorf("%s is not restarted after every exit", file)
		}
		if !slices.Equal(valuesOf(unit, "StartLimitIntervalSec="), []string{"0"}) {
			t.Errorf("%s is given up after a few quick failures", file)
		}
	}
}

// fromImage is a container of the Dockerfile's image.
func fromImage(t *testing.T, host string, args []string) *server {
	image := read(t, "Dockerfile")
	if len(args) == 0 {
		if err := json.Unmarshal([]byte(valuesOf(image, "CMD ")[0]), &args); err != nil {
			t.Fatal(err)
		}
	}
	if !strings.Contains(image, `ENTRYPOINT ["`+installed+`"]`) || !strings.Contains(image, "/out/ramify "+installed) {
		t.Fatal("the image does not start ramify")
	}
	return &server{host: host, args: args, env: valuesOf(image, "ENV "), tokens: map[string]string{}}
}

// volume is a mount of a service, in Compose's long form.
type volume struct {
	Source, Target string
	Volume         struct{ Subpath string }
}

func (v *volume) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind == yaml.ScalarNode {
		parts := strings.Split(node.Value, ":")
		v.Source, v.Target = parts[0], parts[1]
		return nil
	}
	type long volume
	return node.Decode((*long)(v))
}

func TestTheComposeFile(t *testing.T) {
	var file struct {
		Services map[string]struct {
			Command     []string
			Volumes     []volume
			Environment map[string]string
		}
	}
	if err := yaml.Unmarshal([]byte(read(t, "compose.yaml")), &file); err != nil {
		t.Fatal(err)
	}
	s := newSite(t, file.Services["init"].Command)
	var servers []*server
	for _, name := range []string{"node-1", "node-2", "node-3", "proxy"} {
		service := file.Services[name]
		p := fromImage(t, name, service.Command)
		p.probes = []string{"https://%s:8420/healthz", "https://%s:8420/metrics"}
		for variable, value := range service.Environment {
			p.env = append(p.env, variable+"="+value)
		}
		for _, v := range service.Volumes {
			switch {
			case v.Source == name:
				p.kept = append(p.kept, v.Target)
			case v.Volume.Subpath != "":
				p.tokens[v.Target] = v.Volume.Subpath
			default:
				for _, written := range Must(os.ReadDir(s.tokens))(t) {
					p.tokens[v.Target+"/"+written.Name()] = written.Name()
				}
			}
		}
		servers = append(servers, p)
	}
	if seen := servers[3].tokens; len(seen) != 1 {
		t.Errorf("the proxy can read more than its own token: %v", seen)
	}
	s.prove(servers[:3], servers[3], func() string { return "proxy:7420" })
}

type probe struct {
	Get struct {
		Path, Scheme string
		Port         int
	} `yaml:"httpGet"`
}

type container struct {
	Args []string
	Env  []struct {
		Name, Value string
		From        struct {
			Field struct {
				Path string `yaml:"fieldPath"`
			} `yaml:"fieldRef"`
		} `yaml:"valueFrom"`
	}
	Liveness  probe `yaml:"livenessProbe"`
	Readiness probe `yaml:"readinessProbe"`
	Mounts    []struct {
		Name string
		Path string `yaml:"mountPath"`
	} `yaml:"volumeMounts"`
}

// workload is a StatefulSet or a DaemonSet, which is the second document of its file.
type workload struct {
	Metadata struct{ Name string }
	Spec     struct {
		Replicas int
		Service  string `yaml:"serviceName"`
		Template struct {
			Spec struct {
				Containers []container
				Volumes    []struct {
					Name   string
					Secret struct{ Items []struct{ Key, Path string } }
				}
			}
		}
	}
}

func workloadIn(t *testing.T, file string) (w workload) {
	if err := yaml.Unmarshal([]byte(strings.Split(read(t, "kubernetes/"+file), "\n---\n")[1]), &w); err != nil {
		t.Fatal(err)
	}
	return w
}

func (w workload) pod(t *testing.T, name string) *server {
	namespace, spec := valuesOf(read(t, "kubernetes/kustomization.yaml"), "namespace:")[0], w.Spec.Template.Spec
	c := spec.Containers[0]
	p := fromImage(t, name+"."+cmp.Or(w.Spec.Service, "pod")+"."+namespace+".svc", c.Args)
	known := map[string]string{"metadata.name": name, "metadata.namespace": namespace, "spec.nodeName": "worker-1.example"}
	for _, v := range c.Env {
		value := regexp.MustCompile(`\$\(\w+\)`).ReplaceAllStringFunc(v.Value, func(name string) string { return cmp.Or(known[name], name) })
		known["$("+v.Name+")"] = cmp.Or(value, known[v.From.Field.Path])
		p.env = append(p.env, v.Name+"="+known["$("+v.Name+")"])
	}
	for _, probe := range []probe{c.Liveness, c.Readiness} {
		p.probes = append(p.probes, fmt.Sprintf("%s://%%s:%d%s", strings.ToLower(cmp.Or(probe.Get.Scheme, "HTTP")), probe.Get.Port, probe.Get.Path))
	}
	for _, mount := range c.Mounts {
		if mount.Name != spec.Volumes[0].Name {
			p.kept = append(p.kept, mount.Path)
			continue
		}
		for _, item := range spec.Volumes[0].Secret.Items {
			p.tokens[mount.Path+"/"+item.Path] = item.Key
		}
	}
	return p
}

func TestTheKubernetesManifests(t *testing.T) {
	s := newSite(t, initIn(t, "kubernetes/kustomization.yaml"))
	set, proxy := workloadIn(t, "nodes.yaml"), workloadIn(t, "proxies.yaml").pod(t, "ramify-proxy-x7k2p")
	var nodes []*server
	for i := range set.Spec.Replicas {
		nodes = append(nodes, set.pod(t, fmt.Sprintf("%s-%d", set.Metadata.Name, i)))
	}
	s.prove(nodes, proxy, func() string { return proxy.ip + ":7420" })

	// The manual's recover, on the pod that recover.yaml names, and then its restore, into the first.
	admin := []string{"--token", "@" + filepath.Join(s.tokens, "admin.token"), "--timeout", "1m"}
	backup := filepath.Join(t.TempDir(), "all.backup")
	s.run(append([]string{"put", "jobs", "kept"}, admin...)...)
	s.run(append([]string{"status", "--wait", "1m"}, admin...)...)
	s.run(append([]string{"backup", backup}, admin...)...)
	for _, file := range []string{"recover.yaml", "restore.yaml"} {
		claim, args := jobIn(t, file)
		for i, p := range nodes {
			p.process.Kill()
			isTarget := claim == fmt.Sprintf("data-%s-%d", set.Metadata.Name, i)
			if !isTarget || args[0] == "restore" {
				s.Check(os.RemoveAll(p.root + p.kept[0] + "/data"))
			}
			if isTarget {
				paths := strings.NewReplacer(p.kept[0], p.root+p.kept[0], "/backup/whole", backup)
				s.run(strings.Fields(paths.Replace(strings.Join(args, " ")))...)
			}
		}
		for _, p := range nodes {
			s.start(p)
		}
		for _, p := range nodes {
			s.awaitReady(p)
		}
		if got := s.run(append([]string{"get", "jobs", "-n", "1"}, admin...)...); got != "kept\n" {
			t.Errorf("after %s, got %q", file, got)
		}
	}
}

// jobIn finds the volume claim and the command line of the pod that is a file's first document.
func jobIn(t *testing.T, file string) (claim string, args []string) {
	var pod struct {
		Spec struct {
			Containers []container
			Volumes    []struct {
				Claim struct {
					Name string `yaml:"claimName"`
				} `yaml:"persistentVolumeClaim"`
			}
		}
	}
	if err := yaml.Unmarshal([]byte(read(t, "kubernetes/"+file)), &pod); err != nil {
		t.Fatal(err)
	}
	return pod.Spec.Volumes[0].Claim.Name, pod.Spec.Containers[0].Args
}

// None of these tools reaches a daemon or a cluster.
func TestTheirOwnToolsAcceptTheFiles(t *testing.T) {
	t.Parallel()
	verify := []string{"systemd-analyze", "verify", "--recursive-errors=no"}
	for _, unit := range []string{"ramify.service", "ramify-proxy.service"} {
		verify = append(verify, filepath.Join(t.TempDir(), unit))
		if err := os.WriteFile(verify[len(verify)-1], []byte(strings.ReplaceAll(read(t, "systemd/"+unit), installed, program.Path)), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	for _, command := range [][]string{
		verify,
		{"docker-compose", "-f", "../../deploy/compose.yaml", "--profile", "init", "config", "--quiet"},
		{"kubectl", "kustomize", "../../deploy/kubernetes", "-o", filepath.Join(t.TempDir(), "all.yaml")},
	} {
		t.Run(command[0], func(t *testing.T) {
			if _, err := exec.LookPath(command[0]); err != nil {
				t.Skip(err)
			}
			if command[0] == "docker-compose" && strings.HasPrefix(string(Must(exec.Command(command[0], "version", "--short").Output())(t)), "1.") {
				t.Skip("the file is for Compose 2 or later")
			}
			// systemd-analyze only warns of a key that it does not know.
			if output, err := exec.Command(command[0], command[1:]...).CombinedOutput(); err != nil || strings.Contains(string(output), "ramify") {
				t.Errorf("%v: %s", err, output)
			}
		})
	}
}
