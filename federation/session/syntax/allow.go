package syntax

import (
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"starcast/internal/sqlerr"
)

// ownable are the kinds of object that a client can own, all of them temporary.
// The server lets only an object's owner change it.
var ownable = []pg.ObjectType{
	pg.ObjectType_OBJECT_TABLE, pg.ObjectType_OBJECT_VIEW, pg.ObjectType_OBJECT_INDEX,
	pg.ObjectType_OBJECT_SEQUENCE, pg.ObjectType_OBJECT_COLUMN, pg.ObjectType_OBJECT_TABCONSTRAINT,
}

// refusal says why a utility statement may not run. Whatever is not listed here is refused.
func (p piece) refusal(node *pg.Node) error {
	allowed := false
	switch n := node.Node.(type) {
	case *pg.Node_VariableShowStmt, *pg.Node_ConstraintsSetStmt, *pg.Node_UnlistenStmt, *pg.Node_LockStmt,
		*pg.Node_TruncateStmt, *pg.Node_IndexStmt, *pg.Node_VacuumStmt, *pg.Node_AlterSeqStmt, *pg.Node_CallStmt:
		allowed = true
	case *pg.Node_CreateStmt:
		allowed = temporary(n.CreateStmt.Relation)
	case *pg.Node_ViewStmt:
		allowed = temporary(n.ViewStmt.View)
	case *pg.Node_CreateSeqStmt:
		allowed = temporary(n.CreateSeqStmt.Sequence)
	case *pg.Node_AlterTableStmt:
		allowed = slices.Contains(ownable, n.AlterTableStmt.Objtype)
	case *pg.Node_RenameStmt:
		allowed = slices.Contains(ownable, n.RenameStmt.RenameType)
	case *pg.Node_DropStmt:
		allowed = slices.Contains(ownable, n.DropStmt.RemoveType)
	case *pg.Node_CommentStmt:
		allowed = slices.Contains(ownable, n.CommentStmt.Objtype)
	case *pg.Node_ListenStmt, *pg.Node_NotifyStmt, *pg.Node_DoStmt:
		return sqlerr.New(sqlerr.FeatureNotSupported, "%s is not supported", p.command())
	}
	if allowed {
		return nil
	}
	return readOnly(p.command())
}

func temporary(table *pg.RangeVar) bool {
	return table.Relpersistence == "t" || table.Schemaname == "pg_temp"
}

// command names a statement by its first words.
func (p piece) command() string {
	name := p.word(0)
	if slices.Contains([]pg.Token{pg.Token_CREATE, pg.Token_ALTER, pg.Token_DROP}, p.kind(0)) {
		object := 1
		if p.kind(1) == pg.Token_OR {
			object = 3
		}
		name += " " + p.word(object)
		if p.kind(object+1) == pg.Token_VIEW || p.kind(object+1) == pg.Token_TABLE {
			name += " " + p.word(object+1)
		}
	}
	return strings.ToUpper(name)
}

func readOnly(command string) error {
	return sqlerr.New(sqlerr.ReadOnlyTransaction, "cannot execute %s in a read-only database", command).
		WithHint("Only temporary tables, views and sequences can be created and changed.")
}

// deferredSetting refuses set_config where it would run later, in statements
// that do not show it.
func deferredSetting(s *Statement) error {
	if s.Configures {
		return sqlerr.New(sqlerr.FeatureNotSupported, "set_config is not supported in a definition or a cursor")
	}
	return nil
}
