// The tab "Failures": the files that could not be read, and those that were passed over.

const FIRST_FILES = 20;

const failureCount = (failures = data.failures) => failures.reduce((sum, { count }) => sum + count, 0);

function failureSection({ kind, count, files, areExamples, export: command }) {
  const rows = files.filter(([uri]) => matchesPath(uri));
  const isCut = files.length < count;
  if (!rows.length && !isCut) return null;
  const size = `${counted(count, areExamples ? "training example" : "file")}${pathFilter() ? `; the filter leaves ${number(rows.length)}` : ""}`;
  const list = rows.length > 0 && longTable(["Path", "Error"], rows, FIRST_FILES, "files");
  const cut = `This page lists the first ${number(files.length)}, and the filter searches only those. For all: `;
  return make(
    "section.failures",
    {},
    make("h2", {}, kind, " ", make("small.quiet", {}, size)),
    isCut && notice(cut, code(command)),
    list,
  );
}

function passedOverSection({ source, kinds, remedies }) {
  const title = make("h2", {}, "Passed over ", make("small.quiet", {}, `in ${source}`));
  const rows = kinds.map(([kind, count]) => [kind, number(count)]);
  const text =
    "These files were not taken for images, and have no row. They are counted, but their names are not kept.";
  return make(
    "section.passed.figures",
    {},
    title,
    make("p.quiet", {}, text),
    table(["Kind", "Files"], rows),
    remedies.map((remedy) => notice(remedy)),
  );
}

function failuresView() {
  const sections = present([data.failures.map(failureSection)]);
  const nothing = pathFilter() ? "No file that failed matches the filter." : "No image failed.";
  return [
    lead("Files that could not be read, by their ", code("error_kind"), "."),
    sections.length ? sections : make("p.empty", {}, nothing),
    data.passedOver.map(passedOverSection),
  ];
}
