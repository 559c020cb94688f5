package main

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/neuralkx/neuralkx/authseed"
	"github.com/neuralkx/neuralkx/conn"
)

// These tests put other people's programs around nkx, and skip without them.

func succeed(t *testing.T, p *process) string {
	t.Helper()
	require.Zero(t, p.start().status())
	return p.out.String()
}

// awaitSocket waits until something listens on a Unix socket.
func awaitSocket(t *testing.T, path string) {
	t.Helper()
	eventually(t, "listening on "+path, func() bool {
		c, err := net.Dial("unix", path)
		return err == nil && c.Close() == nil
	})
}

func TestBetweenHAProxyAndNginx(t *testing.T) {
	t.Parallel()
	key, web, front := authseed.Generate(), socketPath(t), listen(t, anyPort)
	dir := filepath.Dir(web)
	nginx := foreign(t, "nginx", "-e", "stderr", "-p", dir, "-c", writeFile(t, fmt.Sprintf(`
		daemon off; master_process off; pid pid; events {}
		http {
			client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
			log_format client '$proxy_protocol_addr:$proxy_protocol_port $request';
			access_log access.log client;
			server { listen unix:%s proxy_protocol; return 200 "hello"; }
		}`, web))).start()
	awaitSocket(t, web)
	server := tunnelProcess(t, "server", writeFile(t, named("alice", key)), anyPort, web,
		"--accept-proxy", "127.0.0.1", "--send-proxy", "--metrics", "0").start()

	haproxy := foreign(t, "haproxy", "-db", "-f", writeFile(t, fmt.Sprintf(`
		global
			maxconn 100
		listen front
			mode tcp
			timeout connect 30s
			timeout client 30s
			timeout server 30s
			bind fd@3
			server nkx %s send-proxy-v2 check inter 500ms fall 100
`, server.addr())))
	socket, err := front.Listener.(*net.TCPListener).File()
	require.NoError(t, err)
	defer socket.Close()
	haproxy.ExtraFiles = []*os.File{socket}
	haproxy.start()
	eventually(t, "health checks", func() bool { return sum(server.get("/metrics"), `nkx_failures_total\S*reason="abandoned"`) >= 2 })

	d := conn.Dialer{Config: configFor(key), NetDial: (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 7)}}).DialContext}
	raw, err := d.DialContext(t.Context(), "tcp", front.addr)
	c := manage(t, raw, err)
	send(t, c, "GET /true-client HTTP/1.0\r\n\r\n")
	reply, err := io.ReadAll(c)
	require.NoError(t, err)
	assert.Regexp(t, "(?s)200 OK.*hello$", string(reply))
	assert.NoError(t, c.(*conn.Conn).Shutdown(t.Context()))

	client := c.LocalAddr().String()
	eventually(t, "nginx logs "+client, func() bool {
		log, _ := os.ReadFile(filepath.Join(dir, "access.log"))
		return strings.Contains(string(log), client+" GET /true-client")
	})
	server.logs(`"connection closed" peer=` + client + " key=alice")
	assert.NotContains(t, server.log.String()+nginx.log.String(), "WARN")
}

// An sshServer runs one sshd for each connection, as inetd would.
type sshServer struct {
	*peer
	dir string
}

func newSSHServer(t *testing.T) *sshServer {
	s := &sshServer{listen(t, anyPort), t.TempDir()}
	sshd := foreign(t, "sshd").Path
	if os.Getuid() == 0 { // the folder that sshd's own unit would make
		require.NoError(t, os.MkdirAll("/run/sshd", 0o755))
	}
	for _, name := range []string{"host", "user"} {
		succeed(t, foreign(t, "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", filepath.Join(s.dir, name)))
	}
	go func() {
		for {
			c, err := s.Accept()
			if err != nil {
				return
			}
			socket, _ := c.(*net.TCPConn).File()
			cmd := exec.CommandContext(t.Context(), sshd, "-i", "-f", "/dev/null", "-h", filepath.Join(s.dir, "host"),
				"-oAuthorizedKeysFile="+filepath.Join(s.dir, "user.pub"), "-oStrictModes=no", "-oPasswordAuthentication=no")
			cmd.Stdin, cmd.Stdout = socket, socket
			if cmd.Start() == nil {
				go cmd.Wait()
			}
			socket.Close()
			c.Close()
		}
	}()
	return s
}

// login runs a command through ssh.
func (s *sshServer) login(args ...string) {
	s.t.Helper()
	out := succeed(s.t, foreign(s.t, "ssh", slices.Concat([]string{"-F", "/dev/null", "-i", filepath.Join(s.dir, "user"),
		"-oBatchMode=yes", "-oIdentitiesOnly=yes", "-oIdentityAgent=none", "-oStrictHostKeyChecking=accept-new",
		"-oUserKnownHostsFile=" + filepath.Join(s.dir, "known")}, args, []string{"echo $((6 * 7))"})...))
	assert.Contains(s.t, out, "42\n")
}

func TestSSHThroughAReverseTunnelWhoseHubRestarts(t *testing.T) {
	t.Parallel()
	sshd, r := newSSHServer(t), &reverse{t: t, file: keyFile(t, authseed.Generate())}
	// No other test uses this address, so the ports stay free between the hubs.
	r.startHub("127.0.0.22:0", "127.0.0.22:0")
	hub, exposed := r.hub.addr(), r.exposed()
	r.agent(sshd.addr)
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		sshd.login("ssh://" + exposed)
		r.hub.signal(signal)
		r.hub.status()
		r.startHub(hub, exposed, "--timeout", patience.String())
		r.hub.addr()
	}
	sshd.login("ssh://" + exposed)
}

func TestSSHProxyCommandToAnIPv6Address(t *testing.T) {
	t.Parallel()
	if l, err := net.Listen("tcp", "[::1]:0"); err != nil {
		t.Skip(err)
	} else {
		l.Close()
	}
	_, file := newKey(t)
	sshd := newSSHServer(t)
	server := tunnelProcess(t, "server", file, "[::1]:0", sshd.addr).start()
	_, port, _ := net.SplitHostPort(server.addr())
	sshd.login(fmt.Sprintf("-oProxyCommand=%s dial --key %s %%h:%s", nkx, file, port), "::1")
	server.logs(`msg="connection (closed|reset)"`)
	assert.NotContains(t, server.log.String(), "WARN", "an ordinary logout")
}

// startPostgres returns the path of a new server's socket.
func startPostgres(t *testing.T) string {
	const nobody = 65534
	dir := filepath.Dir(socketPath(t))
	program := func(name string, args ...string) *process {
		if debian, _ := filepath.Glob("/usr/lib/postgresql/*/bin/" + name); len(debian) > 0 {
			name = debian[0]
		}
		p := foreign(t, name, args...)
		if p.Dir = dir; os.Getuid() == 0 { // as which it refuses to run
			require.NoError(t, os.Chown(dir, nobody, nobody))
			p.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
		}
		return p
	}
	succeed(t, program("initdb", "--no-sync", "--no-locale", "--auth=trust", "--username=postgres", "data"))
	server := program("postgres", "-D", "data", "-h", "", "-k", dir, "-F").start()
	t.Cleanup(func() {
		server.signal(syscall.SIGQUIT) // which, unlike a kill, ends its children too
		server.status()
	})
	server.logs("ready to accept connections")
	return filepath.Join(dir, ".s.PGSQL.5432")
}

func TestRevokingOneOfThreeDatabaseClients(t *testing.T) {
	t.Parallel()
	redis := socketPath(t)
	foreign(t, "redis-server", "--port", "0", "--unixsocket", redis, "--save", "", "--dir", t.TempDir()).start()
	postgres := startPostgres(t)
	awaitSocket(t, redis)

	names, keys := []string{"alice", "bob", "carol"}, ""
	for _, name := range names {
		keys += named(name, authseed.Generate())
	}
	const everyone = `["alice", "bob", "carol"]`
	server := serve(t, keys, serverTable("postgres", postgres, everyone)+serverTable("redis", redis, everyone))
	tables := ""
	for _, name := range names {
		for _, service := range []string{"postgres", "redis"} {
			tables += fmt.Sprintf("[client.%s-%s]\nlisten = 0\nto = %q\nserver-name = %[2]q\nkey-name = %[1]q\n", name, service, server.addrOf("server", service))
		}
	}
	clients := serve(t, keys, tables)

	// Each client has a session with each service, and asks without a pause.
	type session struct {
		*process
		name string
	}
	var sessions []session
	for _, name := range names {
		for query, p := range map[string]*process{
			"select 'answer';\n": foreign(t, "psql", "-XAt", "-vON_ERROR_STOP=1", "postgresql://postgres@"+clients.addrOf("client", name+"-postgres")+"/?sslmode=disable&gssencmode=disable"),
			"echo answer\n":      foreign(t, "redis-cli", "-u", "redis://"+clients.addrOf("client", name+"-redis")),
		} {
			input := p.openInput()
			sessions = append(sessions, session{p.start(), name})
			go func() {
				for range 1_000_000 {
					if _, err := io.WriteString(input, query); err != nil {
						return
					}
				}
			}()
		}
	}
	progress := func(s session) {
		before := strings.Count(s.out.String(), "answer")
		eventually(t, s.name+" gets answers", func() bool { return strings.Count(s.out.String(), "answer") > before+50 })
	}
	for _, s := range sessions {
		progress(s)
	}

	succeed(t, command(t, "keys", "remove", server.keyFile, "bob"))
	assert.Contains(t, server.hangUp(), "removed=1")
	for _, s := range sessions {
		if s.name == "bob" {
			s.logs("(?i)connection")
		} else {
			progress(s)
			assert.Empty(t, s.log.String())
		}
	}
	for _, name := range []string{"alice", "carol"} {
		assert.Equal(t, "PONG\n", succeed(t, foreign(t, "redis-cli", "-u", "redis://"+clients.addrOf("client", name+"-redis"), "ping")))
		server.shows(`nkx_open_connections\{key="`+name+`"`, 2)
		assert.NotRegexp(t, `(WARN|connection reset).* key=`+name, server.log.String()+clients.log.String())
	}
	server.shows(`nkx_open_connections\{key="bob"`, 0)
}
