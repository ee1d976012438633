//go:build linux

package deploy

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ramify-mq/ramify/cmd/ramify/launch"
	"github.com/ramify-mq/ramify/test/support/program"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

func TestKubernetesItselfReplacesNoNode(t *testing.T) {
	if nodes := read(t, "kubernetes/nodes.yaml"); !strings.Contains(nodes, "updateStrategy: {type: OnDelete}") || !strings.Contains(nodes, "maxUnavailable: 1") {
		t.Error("only evictions keep to the disruption budget, so the nodes need OnDelete and a budget of one")
	}
}

// controlPlane is Kubernetes's own API server and controllers, on the loopback of the tests' network namespace.
// There is no kubelet: the test says which pods are ready.
type controlPlane struct {
	*Cluster
	t   *testing.T
	dir string
	env []string
}

const kubeconfig = `
apiVersion: v1
kind: Config
current-context: test
contexts: [{name: test, context: {cluster: test, user: test, namespace: ramify}}]
clusters: [{name: test, cluster: {server: "https://127.0.0.1:6443", certificate-authority: apiserver.crt}}]
users: [{name: test, user: {token: test}}]
`

func startControlPlane(t *testing.T) *controlPlane {
	if program.ErrNoNetwork != nil {
		t.Skipf("this needs network namespaces: %v", program.ErrNoNetwork)
	}
	for _, tool := range []string{"etcd", "kube-apiserver", "kube-controller-manager", "kubectl"} {
		if _, err := exec.LookPath(tool); err != nil {
			t.Skip(err)
		}
	}
	k := &controlPlane{Cluster: &Cluster{T: t}, t: t, dir: t.TempDir()}
	k.RenewPatience()
	write := func(name, text string) string {
		path := filepath.Join(k.dir, name)
		k.Check(os.WriteFile(path, []byte(text), 0o600))
		return path
	}
	config := write("kubeconfig", kubeconfig)
	key := write("accounts.key", string(pem.EncodeToMemory(&pem.Block{
		Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(Must(rsa.GenerateKey(rand.Reader, 2048))(t))})))
	k.env = []string{"HOME=" + k.dir, "KUBECONFIG=" + config, "PATH=" + os.Getenv("PATH")}

	const store, peer = "http://127.0.0.1:2379", "http://127.0.0.1:2380"
	k.start("etcd", "--data-dir="+filepath.Join(k.dir, "etcd"), "--listen-client-urls="+store, "--advertise-client-urls="+store,
		"--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer, "--initial-cluster=default="+peer)
	k.start("kube-apiserver", "--etcd-servers="+store, "--bind-address=127.0.0.1", "--advertise-address=192.0.2.254",
		"--cert-dir="+k.dir, "--token-auth-file="+write("users.csv", "test,test,1,system:masters\n"), "--service-cluster-ip-range=10.0.0.0/24",
		"--service-account-issuer=test", "--service-account-key-file="+key, "--service-account-signing-key-file="+key)
	k.Await("the API server answers", func() bool {
		_, err := k.try("create", "namespace", "ramify")
		return err == nil
	})
	k.start("kube-controller-manager", "--kubeconfig="+config, "--leader-elect=false", "--secure-port=0", "--controllers=statefulset,disruption,serviceaccount")
	return k
}

func (k *controlPlane) start(path string, args ...string) {
	process := Must(launch.StartProgram(filepath.Base(path), k.t.TempDir(), k.env, path, args...))(k.t)
	k.t.Cleanup(func() {
		process.Kill()
		if k.t.Failed() {
			k.t.Logf("the log of %s ends:\n%s", path, process.LogTail())
		}
	})
}

func (k *controlPlane) try(args ...string) (string, error) {
	cmd := exec.CommandContext(k.Ctx, "kubectl", args...)
	cmd.Env = k.env
	output, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("kubectl %v: %w: %s", args, err, output)
	}
	return string(output), err
}

func (k *controlPlane) kubectl(args ...string) string {
	k.t.Helper()
	return Must(k.try(args...))(k.t)
}

// awaitImages waits until the pods have these images, in the order of their names.
func (k *controlPlane) awaitImages(want string) {
	k.t.Helper()
	k.Await("the pods have the images "+want, func() bool { return k.images() == want })
}

func (k *controlPlane) images() string {
	return strings.ReplaceAll(k.kubectl("get", "pods", "-l", "app=ramify-node", "-o", "jsonpath={.items[*].spec.containers[0].image}"), "ramify:", "")
}

func (k *controlPlane) setReady(pod int, ready string) {
	k.kubectl("patch", "pod", fmt.Sprint("ramify-", pod), "--subresource=status", "-p",
		fmt.Sprintf(`{"status":{"phase":"Running","conditions":[{"type":"Ready","status":%q}]}}`, ready))
}

func (k *controlPlane) awaitHealthy(pods string) {
	k.kubectl("wait", "poddisruptionbudget", "ramify", "--for=jsonpath={.status.currentHealthy}="+pods)
}

// rollOut runs the script until it ends or has waited for a few seconds, and reports whether it has finished.
func (k *controlPlane) rollOut() bool {
	cmd := exec.CommandContext(k.Ctx, "../../deploy/kubernetes/roll-out.sh")
	cmd.Env = append([]string{"PATIENCE=3"}, k.env...)
	output, err := cmd.CombinedOutput()
	k.t.Logf("%s", output)
	return err == nil
}

func TestARollOutNeverStopsASecondNode(t *testing.T) {
	k := startControlPlane(t)
	k.kubectl("apply", "-k", "../../deploy/kubernetes")
	// All three start although none is ready.
	k.awaitImages("local local local")
	k.setReady(0, "True")
	k.setReady(1, "False")
	k.setReady(2, "True")
	k.awaitHealthy("2")
	step := func(want string, finishes bool) {
		t.Helper()
		if finished, images := k.rollOut(), k.images(); finished != finishes || images != want {
			t.Fatalf("the images are %q, want %q; finished: %v", images, want, finished)
		}
	}

	// The pod that is down is replaced first, also when its image was a mistake.
	for _, tag := range []string{"broken", "new"} {
		k.kubectl("set", "image", "statefulset/ramify", "node=ramify:"+tag)
		step("local "+tag+" local", false)
		k.setReady(1, "False")
	}
	k.setReady(1, "True")
	step("new new local", false)
	k.setReady(0, "True")
	step("new new new", false)
	k.setReady(2, "True")
	step("new new new", true)

	k.kubectl("delete", "pods", "--all")
	k.awaitImages("new new new")
	k.kubectl("apply", "--dry-run=server", "-f", "../../deploy/kubernetes/recover.yaml", "-f", "../../deploy/kubernetes/restore.yaml")
}
