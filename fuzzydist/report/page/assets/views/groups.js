// The tab of groups to name: the doubtful images of results, or all the images of an index.

/** The action goes to the ticked images of the group, or else to all. Then the next group's field gets the focus. */
function groupActions(cards) {
  const give = (name) => {
    const chosen = cards.filter((card) => ticked.has(card));
    const forms = [...byId("view").querySelectorAll("form.name")];
    labelGroup(chosen.length ? chosen : cards, name);
    const isFinished = cards.every(isSetByPerson);
    const next = (isFinished && forms[forms.indexOf(form) + 1]) || form;
    // On a touch screen the keyboard would cover the next group's images.
    if (name !== null) next.querySelector(matchMedia("(hover: none)").matches ? "button" : "input").focus();
    if (name !== null && next !== form) next.closest("section").scrollIntoView({ block: "start" });
  };
  const form = nameForm("Name group", give);
  const teach =
    served &&
    button(
      "",
      () => startFromImages(cards.filter((card) => isSetByPerson(card) || ticked.has(card))),
      "More like these",
    );
  return [form, button("", () => give(null), "None of these"), teach];
}

function unknownNotice() {
  const { unknown, noneOfThese } = data.unsureCounts;
  const unrecorded = data.unknown - unknown - noneOfThese;
  return notice(
    `With no tag: ${number(unknown)} `,
    make("a", { href: "#unsure" }, "unsure"),
    `, ${number(noneOfThese)} none of these`,
    unrecorded > 0 ? `, ${number(unrecorded)} scored by an earlier release.` : ".",
  );
}

function groupsView() {
  const isSampled = data.hasResults && resultCards.length < data.scored;
  const galleries = data.groups.map(({ count, ...group }, place) =>
    gallery(`Group ${place + 1}`, count, cardsOf(group), { whole: true, actions: groupActions, isEstimate: isSampled }),
  );
  const what = data.hasResults
    ? "These images have no tag or a doubtful one, or look like such images. A group may be a class that the model lacks."
    : `Similar images are grouped. Name the groups that show a class you want, giving several the same name where they do, and skip the others. ${served ? "Then teach those classes, or apply them." : "Then download the labels to train a first model."}`;
  return [
    lead(
      what,
      " A name goes to the group's ticked images, or else to all. It replaces the group's earlier name, but never a label that an image was given by itself, so label any strays first.",
    ),
    data.unsureCounts && data.unknown > 0 && unknownNotice(),
    sampleNotice(),
    orEmptyMessage(galleries, "No image is without a tag, or doubtful."),
  ];
}
