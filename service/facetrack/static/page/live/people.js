// Everyone whom a session has seen, and which of them the panel is about.

const MOST_LISTED = 100;

export class People {
  #summaries = new Map();
  #mergedInto = new Map();
  #isUsersChoice = false;
  chosenId = null;

  choose(id) {
    [this.chosenId, this.#isUsersChoice] = [id, true];
  }

  /** The id that a face has now, which differs once it has proved to be an earlier one. */
  finalId(id) {
    return this.#mergedInto.has(id) ? this.finalId(this.#mergedInto.get(id)) : id;
  }

  hear(events) {
    for (const { type, face_id: id, merged_into: earlier, summary } of events) {
      if (type === "appeared" || summary) this.#summaries.set(id, summary ?? { face_id: id });
      if (!earlier) continue;
      this.#mergedInto.set(id, earlier);
      this.#summaries.delete(id);
      if (this.chosenId === id) this.chosenId = earlier;
    }
    const oldest = [...this.#summaries.keys()].slice(0, -MOST_LISTED);
    for (const id of oldest) if (id !== this.chosenId) this.#summaries.delete(id);
  }

  update(summaries) {
    for (const each of summaries) {
      if (!this.#mergedInto.has(each.face_id)) this.#summaries.set(each.face_id, each);
    }
  }

  /** Until the user has chosen, the panel is about someone in view. */
  see(faces) {
    if (this.#isUsersChoice || faces.some(({ id }) => id === this.chosenId)) return;
    this.chosenId = faces[0]?.id ?? this.chosenId;
  }

  rows(faces) {
    return [...this.#summaries.values()].map((summary) => ({
      ...summary,
      isChosen: summary.face_id === this.chosenId,
      isAway: !faces.some(({ id }) => id === summary.face_id),
    }));
  }
}
