// The program of rigid bodies.

#include <bevy_opencl/forces.clh>
#include <bevy_opencl/physics/velocities.clh>
#include <bevy_opencl/physics/yielding.clh>
#include <bevy_opencl/search.clh>
#include <bevy_opencl/walls.clh>

#include <bevy_opencl/rigid/state.clh>

#include <bevy_opencl/rigid/convex.clh>
#include <bevy_opencl/rigid/impulses.clh>
#include <bevy_opencl/rigid/patches.clh>
#include <bevy_opencl/rigid/separation.clh>
#include <bevy_opencl/rigid/tree.clh>

#include <bevy_opencl/rigid/contacts.clh>
#include <bevy_opencl/rigid/joints.clh>

#include <bevy_opencl/rigid/collide.clh>
#include <bevy_opencl/rigid/draw.clh>
#include <bevy_opencl/rigid/edits.clh>
#include <bevy_opencl/rigid/motion.clh>
#include <bevy_opencl/rigid/pairs.clh>
#include <bevy_opencl/rigid/reports.clh>

#include <bevy_opencl/rigid/coupling.clh>
