package explain

import (
	"fmt"
	"time"

	"starcast/federation/plan"
)

// share is what one peer did for a stage, in however many assignments.
type share struct {
	tasks, read, rows, memory, sent, fetched int64
	began, ended                             time.Duration
}

func sharesOf(reports []*plan.Report) map[string]*share {
	shares := map[string]*share{}
	for _, r := range reports {
		if shares[r.Peer] == nil {
			shares[r.Peer] = &share{began: r.Began}
		}
		s := shares[r.Peer]
		s.tasks, s.read, s.rows = s.tasks+int64(r.Tasks), s.read+r.Pipelines[0].Input, s.rows+r.Pipelines[len(r.Pipelines)-1].Output
		s.memory, s.sent, s.fetched = max(s.memory, r.Memory), s.sent+r.Sent, s.fetched+r.Fetched
		s.began, s.ended = min(s.began, r.Began), max(s.ended, r.Began+r.Elapsed)
	}
	return shares
}

// describePeers adds to the top node of a stage what each peer did, and how
// unevenly the work fell.
func describePeers(n *Node, reports []*plan.Report) {
	var items []Item
	var read, mostRead int64
	var took, longest time.Duration
	for peer, s := range sharesOf(reports) {
		item, elapsed := Item{Text: peer + ":", fields: []field{{name: "Peer", text: &peer}}}, s.ended-s.began
		item.count("tasks", "Tasks", s.tasks)
		item.count("rows", "Rows", s.rows)
		item.number("time", fmt.Sprintf("%.3f ms", milliseconds(elapsed)), "Time", milliseconds(elapsed))
		item.bytes("memory", "Memory", s.memory)
		item.bytes("sent", "Sent", s.sent)
		if s.fetched > 0 {
			item.bytes("fetched", "Fetched", s.fetched)
		}
		items = append(items, item)
		read, mostRead, took, longest = read+s.read, max(mostRead, s.read), took+elapsed, max(longest, elapsed)
	}
	n.list("Peer", items)
	if peers := float64(len(items)); peers > 1 && read > 0 && took > 0 {
		n.add("Skew", "the most rows are %.1f times the mean of the peers, the longest time %.1f times",
			float64(mostRead)*peers/float64(read), float64(longest)*peers/float64(took))
	}
}
