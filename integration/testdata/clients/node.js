// Uses node-postgres as a web service does, and prints all that it is told.
const { Pool } = require('pg');

const join = 'SELECT s.*, name, code, opened, tier FROM f_sale s LEFT JOIN d_store USING (store_id)';
const print = (value) => console.log(JSON.stringify(value));

async function main() {
  const pool = new Pool({ max: 4 });
  const { fields, rows, command, rowCount } = await pool.query(`${join} WHERE id < $1 ORDER BY id`, [9]);
  print([fields.map((field) => [field.name, field.dataTypeModifier]), rows, command, rowCount]);

  const named = { name: 'since', text: `${join} WHERE sold > $1 AND quantity = ANY ($2) ORDER BY id LIMIT 2` };
  const months = [...Array(12).keys()];
  const results = await Promise.all(months.map((month) => pool.query(named, [new Date(Date.UTC(2024, month)), [month, 8]])));
  print(results.map((result) => result.rows));

  // With a row count, the driver asks for the rest of a suspended portal before it syncs.
  print((await pool.query({ text: `${join} WHERE id < $1 ORDER BY id`, values: [2000], rows: 300 })).rows.map((row) => row.name));
  print((await pool.query('SELECT count(*) FROM f_sale; SELECT 1 AS one; SELECT max(name) FROM d_store')).map((result) => result.rows));
  await pool.query(`${join} WHERE nothing = $1`, [1]).catch((failure) => print([failure.code, failure.message, failure.position]));
  await pool.end();
}

main();
