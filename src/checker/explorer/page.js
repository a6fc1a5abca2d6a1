// The view model for the bindings in stateright's page.
//
// The address, `#/steps/INITIAL/ACTION/…?offset=N`, is the only navigation state: it names a run, and selects the
// state N steps before its end. The server defines OPENING_PATH.

const LEGEND = '✓ holds or is reached   ⚠ violated, vacuous or never reached   ? not decided   ' +
    '… goal not met yet   · nothing to report   ↻ repeats forever';
const ROOT_STEP = {action: 'Initial states', icons: '', properties: [], nextSteps: []};

function parseAddress() {
    const [, path, offset] = location.hash.match(/^#\/steps((?:\/[^?]*)?)(?:\?offset=(\d+))?$/) ?? [];
    return path === undefined ? null : {indices: path.split('/').filter(Boolean), offset: Number(offset ?? 0)};
}

function formatLocation(indices, offset) {
    return indices.map(index => `/${index}`).join('') + (offset > 0 ? `?offset=${offset}` : '');
}

async function fetchJson(url, options) {
    const response = await fetch(url, options).catch(() => {
        throw new Error('The server does not respond. Start it again, and reload this page.');
    });
    if (!response.ok) throw new Error(await response.text());
    return response.json();
}

function toStep(step) {
    return {...step, icons: step.properties.map(property => property.icon).join(' ')};
}

function toStatus(status) {
    return {
        model: status.model.replace(/[0-9A-Za-z_]+::/g, ''),
        stateCount: status.transition_count.toLocaleString(),
        uniqueStateCount: status.unique_state_count.toLocaleString(),
        maxDepth: status.max_depth.toLocaleString(),
        progress: status.progress,
        recentPath: status.progress,
        properties: status.properties.map(([expectation, name, discoveryPath, icon, summary]) =>
            ({expectation, name, discoveryPath, summary: `${icon} ${summary}`})),
    };
}

const app = {
    status: ko.observable({
        model: '', stateCount: '', uniqueStateCount: '', maxDepth: '', progress: 'Loading…', recentPath: '', properties: [],
    }),
    selectedStep: ko.observable(ROOT_STEP),
    farthestStep: ko.observable({pathSteps: () => [], computeUriWithOffset: () => '#'}),
    isCompact: ko.observable(false),
    isCompleteState: ko.observable(false),
    showPerStateProperties: ko.observable(false),
    showCurrentStateProperties: ko.observable(false),
    isSameStateAsSelected: step => step.is_same_state,
    onKeyDown(_, event) {
        const change = {ArrowUp: 1, k: 1, ArrowDown: -1, j: -1}[event.key];
        const address = parseAddress();
        if (!change || !address || event.ctrlKey || event.metaKey || event.altKey) return true;
        // The address is current even while the view for it is loading.
        const offset = Math.max(0, Math.min(address.offset + change, address.indices.length - 1));
        location.hash = `#/steps${formatLocation(address.indices, offset)}`;
    },
};

function addNote(id, position, neighbor) {
    const note = Object.assign(document.createElement('p'), {id, className: 'note'});
    neighbor.insertAdjacentElement(position, note);
    return note;
}

const [statusList, propertyList] = document.querySelectorAll('.main-flex-left > ul');
const choiceList = document.querySelector('.main-flex-left > ul:last-of-type');
const pathList = document.querySelector('.path-list');
const errorNote = addNote('error', 'beforebegin', document.querySelector('main'));
const filterNote = addNote('filter', 'beforebegin', propertyList);
const deadEndNote = addNote('dead-end', 'beforebegin', choiceList);
addNote('legend', 'afterend', propertyList).textContent = LEGEND;
errorNote.role = 'alert';
propertyList.id = 'properties';
// stateright's "States" counts repeated states too, which is the number of transitions.
const [, transitionLabel, stateLabel] = statusList.querySelectorAll('label');
transitionLabel.textContent = 'Transitions:';
stateLabel.textContent = 'States:';
// The first item is ROOT_STEP, and the initial state is step 0, as in the diagram.
pathList.start = -1;

function showError(error) {
    const link = Object.assign(document.createElement('a'), {href: '/', textContent: 'Open the first run.'});
    errorNote.replaceChildren(`${error.message} `, link);
}

function showView(indices, view) {
    const steps = [{...ROOT_STEP}, ...view.path.map(toStep)];
    const prefix = indices.slice(0, view.selected);
    const toChoice = choice => {
        // The run's own next action keeps the rest of the run.
        const path = String(choice.index) === indices[view.selected]
            ? formatLocation(indices, indices.length - view.selected - 1)
            : formatLocation([...prefix, choice.index], 0);
        const isPossible = choice.index !== undefined;
        return {...toStep(choice), path, state: isPossible, isIgnored: !isPossible};
    };
    const selected = Object.assign(steps[view.selected], {
        svg: view.svg,
        outcome: view.summary,
        state: view.state ?? 'Choose an initial state.',
        nextSteps: view.choices.map(toChoice),
    });
    app.farthestStep({pathSteps: () => steps, computeUriWithOffset: offset => `#/steps${formatLocation(indices, offset)}`});
    app.selectedStep(selected);
    deadEndNote.textContent = view.choices.length === 0 ? 'No action is possible in this state.' : '';
    pathList.classList.toggle('has-one-start', view.initial_count === 1 && view.selected > 0);
    document.querySelector('.is-selected-state')?.scrollIntoView({block: 'nearest'});
}

let latestRequest = 0;

async function loadView() {
    if (!location.hash) history.replaceState(null, '', `#/steps/${OPENING_PATH}`);
    const request = ++latestRequest;
    document.body.ariaBusy = 'true';
    try {
        const address = parseAddress();
        if (!address) throw new Error('The address does not have the form #/steps/0/1/2.');
        const view = await fetchJson(`/.states${formatLocation(address.indices, address.offset)}`);
        if (request !== latestRequest) return;
        errorNote.replaceChildren();
        showView(address.indices, view);
    } catch (error) {
        if (request !== latestRequest) return;
        showError(error);
    }
    document.body.ariaBusy = 'false';
}

function showStatus(status) {
    app.status(toStatus(status));
    document.title = `${app.status().model} - Stateright Explorer`;
    filterNote.textContent = status.property_filter ? `Only these are checked: ${status.property_filter}` : '';
}

// The page's button calls it.
async function runToCompletion() {
    const earlierStatus = app.status();
    app.status({...earlierStatus, progress: 'Searching…'});
    await fetchJson('/.runtocompletion', {method: 'POST'}).then(showStatus, error => {
        app.status(earlierStatus);
        showError(error);
    });
    await loadView();
}

// While a view loads, the links are those of the view before. The second click of a double click would land on
// the next view's list.
document.querySelector('nav').addEventListener('click', event => {
    if (event.target.closest('a') && (event.detail > 1 || document.body.ariaBusy === 'true')) event.preventDefault();
});

ko.applyBindings(app);
window.addEventListener('hashchange', loadView);
loadView();
fetchJson('/.status').then(showStatus, showError);
