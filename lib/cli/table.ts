/** Rows as lines of aligned columns. The first `textColumns` are set to the left, and the rest to the right. */
export function table(rows: readonly (readonly string[])[], textColumns: number): string[] {
  const widths = (rows[0] ?? []).map((_, column) =>
    rows.reduce((width, row) => Math.max(width, row[column]?.length ?? 0), 0),
  );
  const pad = (cell: string, column: number) => cell[column < textColumns ? 'padEnd' : 'padStart'](widths[column] ?? 0);
  return rows.map((row) => row.map(pad).join('  ').trimEnd());
}
