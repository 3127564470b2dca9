package integration

import (
	"fmt"
	"io"
	"net"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"

	"starcast/internal/testbed"
)

// sendCancel sends a connection's CancelRequest to any peer, and waits for that to hang up.
func sendCancel(peer *testbed.Peer, pid uint32, secret []byte) error {
	socket, err := net.Dial("tcp", peer.Listen)
	if err != nil {
		return err
	}
	defer socket.Close()
	frontend := pgproto3.NewFrontend(socket, socket)
	frontend.Send(&pgproto3.CancelRequest{ProcessID: pid, SecretKey: secret})
	if err := frontend.Flush(); err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, socket)
	return err
}

// TestEveryWayToStop has each shard's scan sleep for ten minutes, so that only
// a cancel that reaches the upstream can end it.
func TestEveryWayToStop(t *testing.T) {
	peers := retailCluster(t).Peers
	request := func(peer *testbed.Peer) func(login) {
		return func(victim login) { check(victim.t, sendCancel(peer, victim.PID(), victim.SecretKey())) }
	}
	signal := func(peer *testbed.Peer, function string) func(login) {
		return func(victim login) {
			logIn(victim.t, peer.URLAs("analyst", retailPassword)).expect(
				fmt.Sprintf("SELECT %s(pid) FROM pg_stat_activity WHERE pid = '%d'", function, victim.PID()), "t")
		}
	}
	for name, c := range map[string]struct {
		before string
		stop   func(victim login)
		want   string
	}{
		"request":                   {"", request(peers[0]), "57014"},
		"request at another peer":   {"BEGIN ISOLATION LEVEL REPEATABLE READ;", request(peers[1]), "57014"},
		"cancel":                    {"EXPLAIN ANALYZE ", signal(peers[0], "pg_cancel_backend"), "57014"},
		"cancel at another peer":    {"CREATE TEMP TABLE t AS ", signal(peers[1], "pg_cancel_backend"), "57014"},
		"terminate":                 {"BEGIN; DECLARE c CURSOR FOR ", signal(peers[0], "pg_terminate_backend"), "57P01"},
		"terminate at another peer": {"SET starcast.broadcast_threshold = -1;", signal(peers[2], "pg_terminate_backend"), "57P01"},
		"timeout":                   {"SET statement_timeout = '1s';", nil, "57014"},
		"dropped connection":        {"", func(victim login) { check(victim.t, victim.Conn().(*net.TCPConn).CloseWrite()) }, "unexpected EOF"},
	} {
		t.Run(name, func(t *testing.T) {
			victim := logIn(t, peers[0].URLAs("analyst", retailPassword))
			answer := victim.begin(c.before + stuckJoin)
			if c.stop != nil {
				logIn(t, retailSite(t).Dimensions.URL()).await(stuckShards, "3")
				c.stop(victim)
			}
			requireMentions(t, <-answer, c.want)
			if c.want == "57014" {
				victim.expect("ROLLBACK", "", retailJoin, retailJoinRows)
			}
			awaitRest(t)
		})
	}
}

func TestSessionsAreSeenFromEveryPeer(t *testing.T) {
	peers := retailCluster(t).Peers
	victim := logIn(t, peers[0].URLAs("analyst", retailPassword)+"&application_name=report")
	admin, clerk := logIn(t, peers[1].URL()), logIn(t, peers[2].URLAs("clerk", retailPassword))
	pid := fmt.Sprint(victim.PID())
	activity := "SELECT datname, usename, application_name, client_addr, state, query FROM pg_stat_activity WHERE pid = " + pid
	victim.expect("BEGIN; SELECT pg_backend_pid()", pid)
	admin.expect(activity, "starcast|analyst|report|127.0.0.1|idle in transaction|BEGIN; SELECT pg_backend_pid()")

	answer := victim.begin(stuckJoin)
	admin.await(activity, "starcast|analyst|report|127.0.0.1|active|"+stuckJoin)
	admin.await("SELECT q.query FROM starcast.queries q JOIN pg_stat_activity USING (pid) WHERE q.state = 'running' AND pid = "+pid, stuckJoin)
	clerk.expect(activity, "starcast|analyst|report|||<insufficient privilege>",
		"SELECT pg_cancel_backend("+pid+")", "42501", "SELECT pg_terminate_backend("+pid+")", "42501")
	check(t, sendCancel(peers[1], victim.PID(), []byte("nope")))
	admin.expect("SELECT state FROM pg_stat_activity WHERE pid = "+pid, "active",
		"SELECT pg_terminate_backend("+pid+", 60000)", "t", activity, "", "SELECT pg_terminate_backend("+pid+")", "f")
	requireMentions(t, <-answer, "57P01")

	clerk.expect("SELECT pg_cancel_backend(pg_backend_pid())", "57014", "SELECT pg_terminate_backend(pg_backend_pid())", "57P01")
	awaitRest(t)
}
