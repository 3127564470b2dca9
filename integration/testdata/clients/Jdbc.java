import java.math.BigDecimal;
import java.sql.*;

/** Uses pgjdbc as Metabase and DBeaver do, and prints all that it is told. */
public class Jdbc {
    static final String JOIN = "SELECT s.*, name, code, opened, tier FROM f_sale s LEFT JOIN d_store USING (store_id)";

    public static void main(String[] arguments) throws SQLException {
        String url = "jdbc:postgresql://" + System.getenv("PGHOST") + ":" + System.getenv("PGPORT") + "/" + System.getenv("PGDATABASE");
        try (Connection connection = DriverManager.getConnection(url, System.getenv("PGUSER"), System.getenv("PGPASSWORD"))) {
            browse(connection.getMetaData());
            describe(connection);
            limitRows(connection);
            reuse(connection);
            timeOut(connection);
            stream(connection);
        }
    }

    /** Prints the named columns, or all if none is named. */
    static void print(ResultSet rows, String... names) throws SQLException {
        int columns = names.length > 0 ? names.length : rows.getMetaData().getColumnCount();
        while (rows.next()) {
            StringBuilder line = new StringBuilder();
            for (int i = 0; i < columns; i++) {
                Object value = names.length > 0 ? rows.getObject(names[i]) : rows.getObject(i + 1);
                line.append(value instanceof byte[] ? java.util.Arrays.toString((byte[]) value) : value).append('|');
            }
            System.out.println(line);
        }
    }

    static void browse(DatabaseMetaData catalog) throws SQLException {
        for (String schema : new String[] {"crm", "sales", "public"}) {
            print(catalog.getSchemas(null, schema), "TABLE_SCHEM");
            print(catalog.getTables(null, schema, "%", new String[] {"TABLE", "VIEW"}), "TABLE_NAME", "TABLE_TYPE", "REMARKS");
            print(catalog.getColumns(null, schema, "%", "%"),
                "TABLE_NAME", "COLUMN_NAME", "TYPE_NAME", "COLUMN_SIZE", "DECIMAL_DIGITS", "IS_NULLABLE", "REMARKS");
        }
        print(catalog.getPrimaryKeys(null, "sales", "f_sale"));
        print(catalog.getImportedKeys(null, "crm", "d_store"));
        print(catalog.getIndexInfo(null, "crm", "d_region", true, true), "INDEX_NAME", "COLUMN_NAME");
    }

    static void describe(Connection connection) throws SQLException {
        try (PreparedStatement statement = connection.prepareStatement(JOIN + " WHERE sold > ? AND amount < ?")) {
            ResultSetMetaData columns = statement.getMetaData();
            for (int i = 1; i <= columns.getColumnCount(); i++) {
                System.out.printf("%s.%s %s(%d,%d) %d%n", columns.getTableName(i), columns.getColumnName(i),
                    columns.getColumnTypeName(i), columns.getPrecision(i), columns.getScale(i), columns.isNullable(i));
            }
            ParameterMetaData parameters = statement.getParameterMetaData();
            System.out.println(parameters.getParameterTypeName(1) + " " + parameters.getParameterTypeName(2));
        }
    }

    static void limitRows(Connection connection) throws SQLException {
        try (Statement statement = connection.createStatement()) {
            statement.setMaxRows(5);
            print(statement.executeQuery(JOIN + " ORDER BY id"));
            print(statement.executeQuery("SELECT store_id FROM f_endless"));
        }
    }

    /** From its fifth use on, a statement is named and its results are binary. */
    static void reuse(Connection connection) throws SQLException {
        try (PreparedStatement statement =
                connection.prepareStatement(JOIN + " WHERE sold > ? AND amount < ? AND name <> ? AND quantity = ANY (?) ORDER BY id LIMIT ?")) {
            for (int use = 1; use <= 12; use++) {
                statement.setTimestamp(1, Timestamp.valueOf("2024-" + use + "-01 12:00:00"));
                statement.setBigDecimal(2, new BigDecimal("900.5"));
                statement.setString(3, "école2");
                statement.setArray(4, connection.createArrayOf("int4", new Integer[] {use % 9, 8}));
                statement.setInt(5, 3);
                print(statement.executeQuery());
            }
        }
    }

    static void timeOut(Connection connection) throws SQLException {
        try (Statement statement = connection.createStatement()) {
            statement.setQueryTimeout(1);
            print(statement.executeQuery("SELECT count(*) FROM f_stuck JOIN d_store USING (store_id)"));
        } catch (SQLException failure) {
            System.out.println("timed out: " + failure.getSQLState() + ", still valid: " + connection.isValid(0));
        }
    }

    /** Two portals are open at once, and one is left unfinished. */
    static void stream(Connection connection) throws SQLException {
        connection.setAutoCommit(false);
        connection.setReadOnly(true);
        try (Statement first = connection.createStatement(); Statement second = connection.createStatement()) {
            first.setFetchSize(10);
            second.setFetchSize(700);
            ResultSet endless = first.executeQuery("SELECT name FROM f_endless JOIN d_store USING (store_id)");
            print(second.executeQuery(JOIN + " ORDER BY id"), "id", "name");
            for (int row = 0; row < 25 && endless.next(); row++) {
                System.out.println(endless.getString(1));
            }
        }
        connection.commit();
    }
}
