"""Gives a cluster the parts of one attempt that it can take, and runs the others here."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from cupola.cache.normalized_command import NormalizedCommand
from cupola.freshness.files import digest
from cupola.lean.trimmer.hazards import refuse_lossy_pragmas
from cupola.lean.trimmer.text import Reader, UnsureError
from cupola.model.steps import Action, Step
from cupola.process.processes import Outcome
from cupola.remote.cluster import Cluster, Place
from cupola.remote.stages import STAYS_HERE, RemoteStage, gpu_stage, host_stage, shell_words

_ASSEMBLER_READS = re.compile(rb'\.inc(?:bin|lude\s+\\?")')
# clang objects to prefix maps on preprocessed text, and to what macros left there.
# It would also expand predefined macros again, even one that the source undefined.
_QUIET = ["-Qunused-arguments", "-Wno-parentheses-equality", "-Wno-gnu-line-marker", "-undef"]


def is_for_nvcc(step: Step) -> bool:
    return step.for_gpu and "-ccbin" in step.argv


def can_hand_off(step: Step, root: Path, cluster: Cluster) -> bool:
    if step.action is not Action.COMPILE:
        return False
    if step.for_gpu and not (cluster.takes_gpu_code and is_for_nvcc(step)):
        return False
    is_whole = any(map(STAYS_HERE.fullmatch, step.argv))
    return not is_whole and NormalizedCommand(step, root).is_cacheable and cluster.is_usable()


class RemoteExecution:
    def __init__(self, cluster: Cluster, step: Step, root: Path, tools: str) -> None:
        """`tools` changes when a tool or a variable of theirs does."""
        self.places: list[Place] = []
        """Of the pieces that the launcher was given."""
        self.log: list[str] = []
        self._cluster = cluster
        self._step = step
        self._root = root
        self._tools = tools

    def run(
        self,
        argv: Sequence[str],
        variables: Mapping[str, str],
        scratch: Path,
        need: float,
        here: Callable[[Sequence[str]], Outcome],
    ) -> Outcome:
        piece = self._piece(argv, variables, scratch)
        if piece is None or not self._cluster.is_usable():
            return here(argv)
        before = here(piece.preprocess) if piece.preprocess else Outcome(0, "")
        if before.status:
            return here(argv)
        text = piece.source.read_bytes()
        if _ASSEMBLER_READS.search(text):
            return here(argv)
        if piece.preprocess and not is_for_nvcc(self._step) and _has_lossy_pragma(text):
            return here(argv)
        if piece.source.suffix != ".ptx":
            # The scratch folder's name would keep a cache from ever finding the result again.
            marker = re.compile(rb'(?m)^(#(?:line)? \d+ ")' + re.escape(os.fsencode(f"{scratch}/")))
            piece.source.write_bytes(text := marker.sub(rb"\1", text))
        # sccache leaves some words out of its own key, and knows gcc by its driver alone.
        key = digest([self._tools, piece.flags, hashlib.sha256(text).hexdigest()])
        outcome, place = self._cluster.run(self._step, piece, variables, key, need)
        self.places.append(place)
        tool = os.path.basename(piece.program)
        self.log.append(f"# through {self._cluster.name}, {place.name.lower()}: {tool}")
        return before.then(outcome)

    def _piece(
        self, argv: Sequence[str], variables: Mapping[str, str], scratch: Path
    ) -> RemoteStage | None:
        words = shell_words(argv[2], variables) if is_for_nvcc(self._step) else argv
        if piece := gpu_stage(words, self._root, scratch):
            found = shutil.which(piece.program, path=variables.get("PATH"))
            return piece._replace(program=os.path.realpath(found)) if found else None
        piece = host_stage(words, self._root, scratch)
        if piece and "Clang " in self._step.tools:
            return piece._replace(flags=[*_QUIET, *piece.flags])
        if piece and is_for_nvcc(self._step):
            # gcc lays out unoptimized jumps by source position, which expanding the macros of
            # nvcc's stubs would change. The user's macros are long gone from this text.
            flags, preprocess = (
                [*it, "-fdirectives-only"] for it in (piece.flags, piece.preprocess)
            )
            return piece._replace(flags=flags, preprocess=preprocess)
        return piece


def _has_lossy_pragma(text: bytes) -> bool:
    """Whether the text may mean something else than its source does when compiled in one step."""
    try:
        refuse_lossy_pragmas(Reader([]).sections(text))
    except UnsureError:
        return True
    return False
