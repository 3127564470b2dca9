// Serves queries from ClickHouse, which reads each slice of a table through its
// PostgreSQL engine. The argument is the path of chdb. child.go has the protocol.
const { Session } = require(process.argv[1]);
const readline = require("node:readline");

const session = new Session("clickhouse");

function attach(tables) {
  // These give SQL's standard answers for outer joins, ROLLUP and empty aggregates.
  session.query("SET join_use_nulls = 1, group_by_use_nulls = 1, aggregate_functions_null_for_empty = 1, session_timezone = 'UTC'");
  for (const [name, slices] of Object.entries(tables)) {
    const columns = slices[0].columns.replace(/ uuid\b/g, " UUID");
    slices.forEach((s, i) => {
      const table = slices.length > 1 ? `${name}_slice${i}` : name;
      session.query(`CREATE TABLE ${table} (${columns}) ENGINE = PostgreSQL('${s.host}:${s.port}', '${s.database}', '${s.view}', '${s.user}', '${s.password}', 'slices')`);
    });
    if (slices.length > 1) {
      session.query(`CREATE TABLE ${name} (${columns}) ENGINE = Merge(currentDatabase(), '^${name}_slice')`);
    }
  }
  return [];
}

function query(sql) {
  const lines = session.query(sql, "JSONCompactStringsEachRow").split("\n").filter(Boolean);
  return lines.map((line) => JSON.parse(line).map((value) => (value === "ᴺᵁᴸᴸ" ? "" : value)));
}

readline.createInterface({ input: process.stdin }).on("line", (line) => {
  const request = JSON.parse(line);
  try {
    console.log(JSON.stringify({ rows: typeof request === "string" ? query(request) : attach(request) }));
  } catch (error) {
    console.log(JSON.stringify({ error: String(error) }));
  }
});
