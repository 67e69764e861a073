"""Trust, sync, invitations and teams."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ledger.api.base import Base, to_list
from ledger.space import Space
from ledger.system.paths import PathLike
from ledger.system.progress import Progress, no_progress

if TYPE_CHECKING:
    from ledger.replication.trust import TrustListReply, TrustReply
    from ledger.sync.run import SyncReply
    from ledger.teams.describe import TeamListReply
    from ledger.teams.joining import CancelReply, InviteReply, JoinReply
    from ledger.teams.manage import TeamReply
    from ledger.teams.run import KeysReply


class Sync(Base):
    @property
    def _personal(self) -> Space:
        from ledger.teams.spaces import require_personal

        return require_personal(self._space)

    def trust_add(
        self, key: str, *, name: str | None = None, own: bool = False, machine: str | None = None
    ) -> TrustReply:
        """Trust a signer's key. `own` marks one of your machines, and keys with one `name` are one person."""
        from ledger.replication import trust

        return trust.add(self._space.store, key, name=name, own=own, machine=machine)

    def trust_list(self) -> TrustListReply:
        """List the known signers."""
        from ledger.replication import trust

        return trust.list_signers(self._space.store)

    def trust_remove(self, key_or_name: str, *, drop: bool = False, keep: Sequence[str] = ()) -> TrustReply:
        """Retire a key, so that nothing more is imported from it. `drop` also hides what it wrote.

        For one of your machines, this holds on all of them, and changes the encryption key. `drop` is for a
        stolen one: it reads nothing first, and also removes the machines that the key admitted, except this
        one and those in `keep`.
        """
        from ledger.teams.manage import remove_signer

        return remove_signer(self._space.existing, key_or_name, drop=drop, keep=to_list(keep))

    def sync(
        self,
        location: PathLike | None = None,
        *,
        encrypt: bool = False,
        team: str | None = None,
        machine: str | None = None,
        accept_roster: str | None = None,
        admit: str | None = None,
        refuse: str | None = None,
        progress: Progress = no_progress,
    ) -> SyncReply:
        """Sync the whole store through a folder or `s3://bucket/prefix`. The location is remembered.

        `encrypt=True` starts syncing at a location. Without it, a location moves the space there. With no
        location, sync each team's space too, or with `team`, that one alone. `machine` names this machine.
        `accept_roster` settles a fork. `admit` and `refuse` take the fingerprint of a machine in `waiting`.
        Pass `admit` only when a person has compared it with the one that their new machine shows.
        """
        from ledger.teams import joining, run

        self.flush()
        where = None if location is None else os.fspath(location)
        if admit is not None or refuse is not None:
            joining.decide(self._personal, where, team=team, admit=admit, refuse=refuse)
        return run.sync(
            self._personal, where, progress, team=team, encrypt=encrypt, accept=accept_roster, machine=machine
        )

    def sync_off(self, *, team: str | None = None) -> None:
        """Stop syncing this store, or a team's. The remote keeps its files."""
        from ledger.sync.run import sync_off
        from ledger.teams.spaces import choose_store

        with choose_store(self._personal, team) as store:
            sync_off(store if team else self._space.existing)

    def sync_keys(self, *, team: str | None = None) -> KeysReply:
        """Return the secret keys that open an encrypted location's files, and the keys that verify them."""
        from ledger.teams.run import show_keys

        return show_keys(self._personal, team)

    def invite(self, *, team: str | None = None, name: str | None = None) -> InviteReply:
        """Make a code that admits one machine: another of yours, or with `team`, one of the person `name`."""
        from ledger.teams.joining import invite

        return invite(self._personal, team, name)

    def invite_cancel(self, *, team: str | None = None, name: str | None = None) -> CancelReply:
        """Close the unused codes, or those for one person."""
        from ledger.teams.joining import cancel_invitations

        return cancel_invitations(self._personal, team, name)

    def join(
        self,
        code: str,
        *,
        own: bool = False,
        location: PathLike | None = None,
        machine: str | None = None,
        dry_run: bool = False,
        progress: Progress = no_progress,
    ) -> JoinReply:
        """Ask to join with a code. It is safe to repeat.

        A sync by the inviter and then one here finish it. With `own`, the inviter's must be
        `sync(admit=fingerprint)`, with the fingerprint in this reply.
        """
        from ledger.teams.joining import join

        where = None if location is None else os.fspath(location)
        return join(self._personal, code, progress, own=own, location=where, machine=machine, dry_run=dry_run)

    def team_create(
        self, name: str, location: PathLike, *, projects: Sequence[str] = (), person: str | None = None
    ) -> TeamReply:
        """Start a team with this machine as its admin. `person` is your name there, by default your login."""
        from ledger.teams.manage import create

        chosen = [self._interpret(project) or project for project in to_list(projects)]
        return create(self._personal, name, os.fspath(location), chosen, person)

    def team_list(self) -> TeamListReply:
        """List the teams, each with its projects, people, machines and last sync."""
        from ledger.teams.describe import list_teams

        return list_teams(self._personal)

    def team_project(self, name: str, project: str, *, remove: bool = False) -> TeamReply:
        """Send a project's new memories to a team, or stop. The admin's call also changes the team's list."""
        from ledger.teams.manage import set_project

        return set_project(self._personal, name, self._interpret(project) or project, remove=remove)

    def team_remove(self, name: str, who: str) -> TeamReply:
        """Remove a person, or one machine by its name, key or fingerprint, and change the encryption key."""
        from ledger.teams.manage import remove_member

        return remove_member(self._personal, name, who)

    def team_admin(self, name: str, who: str, *, successor: bool = False) -> TeamReply:
        """Hand over the admin's role, or name a successor. A successor takes over by naming themselves."""
        from ledger.teams.manage import set_admin

        return set_admin(self._personal, name, who, successor=successor)

    def team_leave(self, name: str, *, force: bool = False) -> TeamReply:
        """Take this machine out of a team. `force` does so even if the team cannot be told."""
        from ledger.teams.manage import leave

        return leave(self._personal, name, force=force)
