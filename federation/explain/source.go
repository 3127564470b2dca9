package explain

import (
	"fmt"
	"slices"
	"strings"

	"starcast/federation/deparse"
	"starcast/federation/plan"
	"starcast/joinexec/expr"
)

// source describes where a stage's rows come from.
func (d *describer) source(stage *plan.Stage) *Node {
	switch {
	case stage.Scan != nil:
		return d.scan(stage)
	case stage.Exchange != nil:
		return d.exchange(stage.Exchange)
	case stage.Companion != nil:
		return d.companion(stage.Companion)
	case stage.Shared != nil:
		return d.once("CTE Scan", stage.Shared.Name, stage.Shared.Stages)
	case stage.Values != nil:
		return &Node{Type: "Values Scan", Rows: float64(stage.Values.Rows)}
	}
	return over("Gather", d.stages(stage.Gather)...)
}

func (d *describer) scan(stage *plan.Stage) *Node {
	scan := stage.Scan
	table := scan.Table
	name := deparse.Name(table.Source.Name) + "." + deparse.Name(table.Name)
	n := &Node{Type: "Shard Scan", Target: "on " + name, Rows: scan.Rows, Cost: rowCost * table.Rows}
	if scan.Alias != table.Name && scan.Alias != "" {
		n.Target += " " + deparse.Name(scan.Alias)
	}
	var shards []Item
	cached, live := false, false
	for _, report := range d.profile.Stages[stage] {
		for _, s := range report.Scans {
			cached, live = cached || s.Cached, live || !s.Cached
			shards = append(shards, d.shard(report.Peer, s))
		}
	}
	if scan.Sharded {
		n.add("Shards", "%d", len(table.Source.Shards))
	}
	if cached && !live {
		n.Type = "Cached Scan"
	}
	if scan.Query != nil && (live || !cached) {
		n.add("Remote SQL", "%s", shorten(scan.Query.Head+deparse.Name(table.Schema)+"."+deparse.Name(table.Name)+scan.Query.Tail))
	} else if len(scan.Direct.Filters) > 0 {
		n.add("Filter", "%s", d.expr(expr.And(scan.Direct.Filters...)))
		d.foreign(n, scan.Direct.Filters...)
	}
	var keys []string
	for _, key := range scan.Keys {
		keys = append(keys, fmt.Sprintf("%s from %s", deparse.Name(table.Columns[key.Attr].Name), deparse.Name(stage.Builds[key.Build].Broadcast.Name)))
	}
	if len(keys) > 0 && n.Type == "Shard Scan" {
		n.add("Key Filters", "%s", strings.Join(keys, ", "))
	}
	n.list("Shard", shards)
	return n
}

func (d *describer) shard(peer string, s plan.ScanReport) Item {
	from := "live"
	if s.Cached {
		from = "cached"
	}
	item := Item{
		Text:   fmt.Sprintf("%s on peer %s: %s", s.Shard, peer, from),
		fields: []field{{name: "Shard", text: &s.Shard}, {name: "Peer", text: &peer}, {name: "Read", text: &from}},
	}
	if s.Miss != "" {
		item.Text, item.fields = item.Text+" ("+s.Miss+")", append(item.fields, field{name: "Cache Miss", text: &s.Miss})
	}
	if !d.profile.Analyzed {
		return item
	}
	if item.count("rows", "Rows", s.Rows); !s.Cached {
		item.bytes("pulled", "Pulled", s.Bytes)
		item.count("parts", "Parts", int64(s.Parts))
	}
	if keys := strings.Join(s.Keys, "; "); keys != "" {
		item.Text, item.fields = item.Text+" keys=["+keys+"]", append(item.fields, field{name: "Keys", text: &keys})
	}
	return item
}

func (d *describer) exchange(e *plan.Exchange) *Node {
	n := over("Shuffle", d.stages(e.Stages)...)
	var keys []expr.Column
	for _, position := range e.Keys {
		keys = append(keys, e.Stages[0].Output()[position])
	}
	n.add("Partition Key", "%s", d.columns(keys))
	n.add("Partitions", "%d", e.Partitions)
	rows := make([]int64, e.Partitions)
	var total, spilled int64
	for _, stage := range e.Stages {
		for _, report := range d.profile.Stages[stage] {
			spilled += report.Spilled
			for i, count := range report.Partitions {
				rows[i], total = rows[i]+count, total+count
			}
		}
	}
	if total > 0 {
		n.add("Skew", "largest partition has %.1f times the mean", float64(slices.Max(rows))*float64(e.Partitions)/float64(total))
	}
	if spilled > 0 {
		n.add("Spilled", "%s", size(spilled))
	}
	return n
}

func (d *describer) broadcast(b *plan.Broadcast) *Node {
	again := d.shown[b.Stages[0]] != nil
	n := d.once("Broadcast", b.Name, b.Stages)
	if again {
		return n
	}
	switch {
	case b.Limit == 0:
		n.add("Estimated Size", "%s", size(int64(b.Bytes)))
	case b.Bytes > float64(b.Limit):
		n.add("Estimated Size", "%s, over the limit of %s", size(int64(b.Bytes)), size(b.Limit))
	default:
		n.add("Estimated Size", "%s of at most %s", size(int64(b.Bytes)), size(b.Limit))
	}
	if report, ok := d.profile.Broadcasts[b]; ok {
		n.Actual = &Actual{Rows: report.Rows, Began: report.Began, Ended: report.Began + report.Elapsed + report.Wait}
		n.add("Size", "%s", size(report.Bytes))
		n.add("Peers", "%d", report.Peers)
	}
	return n
}

func (d *describer) companion(c *plan.Companion) *Node {
	var inputs []*Node
	var relations []string
	for i, input := range c.Inputs {
		nodes := d.stages(input.Stages)
		if len(nodes) > 1 {
			nodes = []*Node{over("Append", nodes...)}
		}
		inputs, relations = append(inputs, nodes[0]), append(relations, fmt.Sprintf("input%d", i+1))
	}
	n := over("Companion", inputs...)
	n.Rows = max(n.Rows, 1)
	n.add("Reason", "%s", c.Reason)
	if sql, err := deparse.Companion(d.plan.Query, c.Root, c.Output, nil, relations); err == nil && d.verbose {
		n.add("Companion SQL", "%s", shorten(sql))
	}
	return n
}
