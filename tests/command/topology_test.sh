#!/bin/bash
# What `covey info` draws of a machine.
# shellcheck source=../harness.sh
. "$SOURCE/tests/harness.sh"
unset HWLOC_XMLFILE

needs_hwloc() {
    if grep -E 'since hwloc (is|cannot be loaded)' out; then skip "there is no hwloc"; fi
}

# draw LINE: leaves in the file `drawing` the tree of a machine in the words of unit/blueprint.h.
draw() {
    blueprint "$1" >machine.xml
    HWLOC_XMLFILE=machine.xml exits 0 covey info
    needs_hwloc
    sed -n '/^  the machine/,/^$/{s/^  //p}' out | sed 's/CPUs [0-9]*,[0-9,]*/CPUs/' >drawing
}

test_gpus_and_their_rails() {
    draw 'P(N(R(n e) R(S(g n n g d)) R(v))) P(N(R(S(g g n))))'
    diff - drawing <<'END' || fail "the drawing differs"
the machine, as machine.xml describes it
|- package 0
|  `- NUMA node 0, CPUs: rails 0-2
|     |- PCI root 0100:00
|     |  |- NIC 0100:01:00.0: rdma0 is rail 2
|     |  `- NIC 0100:03:00.0, eth1: unused
|     `- PCI root 0200:04
|        `- PCI switch 0200:05:00.0
|           |- GPU 0200:07:00.0: rail 0 (PCI switch 0200:05:00.0 has 2 NICs for 2 GPUs)
|           |- NIC 0200:09:00.0: rdma2 is rail 0
|           |- NIC 0200:0b:00.0: rdma3 is rail 1
|           `- GPU 0200:0d:00.0: rail 1 (PCI switch 0200:05:00.0 has 2 NICs for 2 GPUs)
`- package 1
   `- NUMA node 1, CPUs: rail 3
      `- PCI root 0400:12
         `- PCI switch 0400:13:00.0
            |- GPU 0400:15:00.0: rail 3 (PCI switch 0400:13:00.0 has 1 NIC for 2 GPUs)
            |- GPU 0400:17:00.0: rail 3 (PCI switch 0400:13:00.0 has 1 NIC for 2 GPUs)
            `- NIC 0400:19:00.0: rdma4 is rail 3
END
    has out 'NUMA node 1, CPUs 1,3,5,'
}

test_interfaces_are_rails_without_rdma() {
    draw 'P(N(R(e e)))'
    has drawing 'NUMA node 0, CPUs 0-31: rails 0-1$'
    has drawing ': eth1 is rail 1$'
    draw 'P(N(R(g)))'
    has drawing 'GPU [0-9a-f:.]+$'
}

test_this_machine() {
    exits 0 covey info
    has out '^  platform .*: [a-z]+ protocol, rails '
    needs_hwloc
    has out '^  the machine$'
    has out 'NUMA node [0-9]+, CPUs? [0-9]'
}

test_a_bad_description_is_named() {
    echo '<topology' >broken.xml
    for file in broken.xml absent.xml; do
        HWLOC_XMLFILE=$file exits 0 covey info
        needs_hwloc
        has out "all NICs are one group, since hwloc cannot read $file, which HWLOC_XMLFILE names"
    done
}

run_test "$1"
