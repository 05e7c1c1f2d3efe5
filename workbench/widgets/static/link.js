// Loads ES modules from their text, since neither a widget nor a report has a server to fetch them
// from. Each becomes a blob, with its relative imports pointed at the blobs of the others.

// Only at the start of a line, or it would follow the imports of types, which are in comments.
const IMPORT = /^((?:import|export) [\w\s$*,{}]*\bfrom )"(\.\.?\/[^"]+)"/gm;

/**
 * @param {Record<string, string>} sources Each module's text, by its path.
 * @param {string} entry
 * @returns {Promise<object>} What `entry` exports.
 */
export async function link(sources, entry) {
  /** @type {Map<string, string>} */
  const urls = new Map();
  /** @type {(path: string, importers: string[]) => string} */
  const urlOf = (path, importers) => {
    const known = urls.get(path);
    if (known) return known;
    const chain = [...importers, path];
    if (!(path in sources)) throw new Error(`No such module: ${chain.join(" → ")}`);
    if (importers.includes(path)) throw new Error(`Circular import: ${chain.join(" → ")}`);
    const text = sources[path].replace(IMPORT, (_, head, target) => {
      const resolved = new URL(target, `file:///${path}`).pathname.slice(1);
      return `${head}"${urlOf(resolved, chain)}"`;
    });
    const named = `${text}\n//# sourceURL=workbench/${path}`;
    const url = URL.createObjectURL(new Blob([named], { type: "text/javascript" }));
    urls.set(path, url);
    return url;
  };
  try {
    return await import(urlOf(entry, []));
  } finally {
    for (const url of urls.values()) URL.revokeObjectURL(url);
  }
}

/**
 * Stands in for a widget, and loads it when it is first drawn. anywidget gives a widget only 2 s
 * to initialize.
 * @template Context
 * @param {() => Promise<{ default: () => Record<"initialize" | "render", (context: Context) => unknown> }>} load
 */
export const deferred = (load) => () => {
  /** @type {Context} */
  let initial;
  const start = async () => {
    const widget = (await load()).default();
    widget.initialize(initial);
    return widget;
  };
  /** @type {ReturnType<typeof start> | undefined} */
  let started;
  return {
    /** @param {Context} context */
    initialize(context) {
      initial = context;
    },
    /** @param {Context} context */
    async render(context) {
      started ??= start();
      return (await started).render(context);
    },
  };
};
