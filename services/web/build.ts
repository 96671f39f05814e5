// Bundles both pages into dist/, or into the folder given. The server embeds dist/, so it is committed.

import { rmSync } from "node:fs";
import { join } from "node:path";
import { build } from "esbuild";

const output = process.argv[2] ?? join(import.meta.dirname, "dist");

for (const page of ["chat", "console"]) {
  const outdir = join(output, page);
  rmSync(outdir, { recursive: true, force: true });
  await build({
    absWorkingDir: import.meta.dirname,
    entryPoints: {
      index: `src/${page}/index.html`,
      icon: "src/shared/icon.svg",
      app: `src/${page}/main.tsx`,
      style: `src/${page}/style.css`,
    },
    loader: { ".html": "copy", ".svg": "copy" },
    banner: { js: "/*! Includes Preact (MIT) and, in the chat, Protobuf-ES (Apache-2.0 and BSD-3-Clause). */" },
    bundle: true,
    minify: true,
    format: "esm",
    target: ["es2022", "chrome116", "firefox124", "safari17.4"],
    outdir,
  });
}
